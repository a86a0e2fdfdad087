"""A sweep in progress: each result goes to the journal at once, and from there to the store in the background."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.result import Result, Status
from trnlab.gate import Sweep
from trnlab.privacy.redaction import Redactor
from trnlab.tracking import history, identity, views
from trnlab.tracking.connection import Connection
from trnlab.tracking.drivers import MisconfiguredError
from trnlab.tracking.journal import Journal
from trnlab.tracking.provenance import Provenance
from trnlab.tracking.upload import Upload

_PATIENCE_WHEN_INTERRUPTED = 3.0
"""GitHub kills a cancelled job 10 s after its first signal."""


class Recorder:
    """Use it in a `with` block. A sweep that leaves the block without `finish` is never a baseline."""

    def __init__(
        self, connection: Connection, provenance: Provenance, say: Callable[[str], None], redactor: Redactor | None
    ) -> None:
        self.provenance = provenance
        self.outage: str | None = None
        """Why the store stopped taking results. They still go to the journal."""
        self.has_server = connection.is_server
        self._connection = connection
        self._say = say
        self._count = 0
        self._regressed = False
        self._upload: Upload | None = None
        self._more = threading.Event()
        self._ending = False
        self._deadline = math.inf
        self._stored = False
        self._may_reconnect = True
        self._thread = threading.Thread(target=self._follow_journal, name="trnlab-upload", daemon=True)

        connection.require_writable()
        self._journal = Journal.create(connection, provenance, redactor)
        self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._thread.is_alive():
            self._deadline = time.monotonic() + _PATIENCE_WHEN_INTERRUPTED
            self._end_upload(2 * _PATIENCE_WHEN_INTERRUPTED)
        if self._stored:
            self._journal.remove()
        elif not self._thread.is_alive():
            self._journal.release()

    @property
    def run_id(self) -> str:
        """The sweep's MLflow run. While the server is down, a key that commands take in its place."""
        return self._upload.run_id if self._upload else self._journal.key

    @property
    def current(self) -> Sweep:
        """This sweep as the gate sees it."""
        return identity.as_sweep(identity.tags_of(self.provenance), self.run_id, self._journal.state.started_ms)

    def history(self, choose: history.Choose = list, cases: Collection[str] | None = None) -> list[Sweep] | None:
        """The complete earlier sweeps of this backend. None if they cannot be had, which leaves the sweep ungated."""
        if self.outage:
            return None
        try:
            with self._connection.explained():
                return history.earlier_sweeps(self._connection, self.provenance.backend, choose, cases)
        except UnfitEnvironmentError as error:
            self._journal.update(gated=False)
            if self._connection.database:
                raise
            self._report_outage(error)
            return None

    def update(self, provenance: Provenance) -> None:
        """Record more of what the sweep was made from."""
        self.provenance = provenance
        with self._journal.explained():
            provenance.write(self._journal.artifacts)

    def log(self, result: Result) -> Result:
        """Record a judged result, and return it as it is stored. Its files may be deleted afterwards."""
        with self._journal.explained():
            stored = self._journal.append(result.model_copy(update={"run_id": self.run_id}), self._count)
        self._count += 1
        self._regressed |= stored.status is Status.REGRESSED
        self._more.set()
        return stored

    def results(self) -> Iterator[Result]:
        """Everything logged so far, read back from disk. The artifacts' paths hold until the block ends."""
        return self._journal.results()

    def close_results(self) -> None:
        """No more will come. From here on, a killed sweep's journal is that of a whole sweep."""
        with self._journal.explained():
            self._journal.update(finished=True)
        self._reconnect()

    def replace_results(self, judged: Iterable[Result]) -> None:
        """Give the results their verdicts, if the store came back only after they were logged."""
        with self._journal.explained():
            self._journal.rewrite(result.model_copy(update={"run_id": self.run_id}) for result in judged)
            self._journal.update(gated=True)
        self._regressed = any(result.status is Status.REGRESSED for result, _ in self._journal.read())

    def finish(self, files: Mapping[str, str] = {}) -> None:
        """Add the reports, wait for the uploads, and mark the sweep complete."""
        with self._journal.explained():
            for name, text in files.items():
                self._journal.write_artifact(name, text)
            self._journal.update(finished=True)
        self._end_upload(None)
        self._reconnect()
        if self._upload and not self._stored and not self.outage:
            with self._surviving_outage():
                self._upload.send_everything()
                self._stored = True
        if self.outage:
            ungated = "" if self._journal.state.gated else ", and were NOT gated"
            raise UnfitEnvironmentError(
                f"{self.outage}\nThe {self._count} results are kept in {self._journal.folder}{ungated}. "
                "The next sweep uploads them, or run `trnlab sync`."
            )

    def links(self) -> dict[str, str]:
        """Addresses in the UI, by label. For an embedded store they work while `trnlab ui` runs."""
        if self.outage:
            return {}
        links = views.Links(self._connection.experiments, views.address(self._connection))
        return links.of_sweep(self.run_id, regressed=self._regressed)

    def _connect(self) -> None:
        """A server may come back, so the sweep goes on without it. A broken or misconfigured store will not."""
        try:
            with self._connection.explained():
                self._upload = Upload(self._connection, self._journal)
                self._journal.update(gated=True)
        except UnfitEnvironmentError as error:
            if self._connection.database or isinstance(error, MisconfiguredError):
                self._journal.remove()
                raise
            self._report_outage(error)
        else:
            self._thread.start()

    def _reconnect(self) -> None:
        """Once, at the end of the sweep."""
        if self.outage and self._may_reconnect:
            self._may_reconnect = False
            self._end_upload(None)
            with self._surviving_outage():
                self._upload = Upload(self._connection, self._journal)
                self.outage = None

    def _follow_journal(self) -> None:
        assert self._upload
        with self._surviving_outage():
            self._upload.send_provenance()
            while True:
                self._more.wait()
                self._more.clear()
                last_round = self._ending
                in_time = self._upload.send_results(self._may_upload)
                if self.outage:
                    return
                if not in_time:
                    self._upload.break_off()
                    return
                if last_round:
                    break
            self._upload.close()
            self._stored = True

    def _may_upload(self) -> bool:
        return not self.outage and time.monotonic() < self._deadline

    def _end_upload(self, timeout: float | None) -> None:
        self._ending = True
        self._more.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    @contextmanager
    def _surviving_outage(self) -> Iterator[None]:
        try:
            with self._connection.explained():
                yield
        except UnfitEnvironmentError as error:
            self._report_outage(error)

    def _report_outage(self, error: UnfitEnvironmentError) -> None:
        if not self.outage and self._may_reconnect:
            self._say(f"{error}\nResults go to the local journal, and the store is tried again at the end.")
        self.outage = self.outage or str(error)
