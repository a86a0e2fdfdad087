"""Keeping account of the code that a sweep really runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from os.path import normpath
from pathlib import Path

from trnlab import vcs
from trnlab.cases.mentions import named_data, named_modules
from trnlab.cases.reads import LAB, Read, import_roots, is_installed
from trnlab.execution.shipment import Cargo
from trnlab.execution.workplace import Workplace
from trnlab.privacy.policy import HOLDS_SECRET, Policy
from trnlab.privacy.secrets import Scrubber
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.origins import Origins
from trnlab.tracking import Provenance
from trnlab.tracking.snapshot import Snapshot, withheld_note


class Witness:
    """Sees what workers read, refuses stale copies, and has the rest stored or named."""

    def __init__(
        self,
        options: SweepOptions,
        place: Workplace,
        checkout: vcs.Checkout | None,
        scratch: Path,
        say: Callable[[str], None],
    ) -> None:
        self._place, self._checkout, self._say = place, checkout, say
        self._policy = Policy(options.settings.root, options.settings.store_files)
        self._origins = Origins(place)
        self._snapshot = Snapshot(self._policy, options.suites, scratch)
        self.redactor = self._snapshot.redactor
        for entry, files in self._policy.listed_files().items():
            if not files:
                say(f"store_files names {entry}, but there is no such file")

    def saw(self, reads: Iterable[Read]) -> bool:
        """Whether any of them is news."""
        return self._snapshot.add(self._origins.traced(reads))

    def files_read(self) -> list[str]:
        """The project's, by their names in git, and without trnlab's own."""
        reads = (read for read in self._snapshot.reads.values() if read.path.is_relative_to(self._place.top))
        own = (
            read.path for read in reads if not read.path.is_relative_to(LAB) or read.path.is_relative_to(LAB / "suites")
        )
        return [self._policy.tree.name(path) for path in own]

    def added_to(self, provenance: Provenance) -> Provenance:
        return self._snapshot.added_to(provenance, edited=self._checkout is not None and self._checkout.edited)

    def testimony(self, provenance: Provenance) -> Provenance:
        """The final record. A checkout that was edited or switched while the sweep ran makes it no commit's run."""
        if note := withheld_note(self._snapshot.sources):
            self._say(" ".join([f"{note}.", *self._advice()]))
        before, now = self._checkout, vcs.describe(self._policy.root)
        return self._snapshot.added_to(provenance, edited=before != now or bool(before and before.edited))

    def cargo(self) -> Cargo:
        """What other machines need, which is not known until they run: a case may import more than its suite did."""
        policy, place = self._policy, self._place
        read = [each for each in self._snapshot.reads.values() if not each.path.is_relative_to(LAB)]
        private = [name for name, source in self._snapshot.sources.items() if source.withheld]
        paths = {each.path for each in read}
        if sent := [name for name in private if Path(normpath(policy.top / name)) in paths]:
            self._say(f"Sent to the Ray nodes, since the suites read them, but not stored: {', '.join(sent)}")
        files = paths | self._perhaps_needed([each.path for each in read if each.ran])
        roots, packages = import_roots(read)
        on_path = [Path(entry) for entry in (*place.paths, *sys.path) if Path(entry).is_relative_to(place.top)]
        roots += [folder for folder in on_path if not is_installed(folder)]
        copies = {path: path for path in files if path.name != "pyproject.toml"} | self._snapshot.settings
        return Cargo(self._snapshot.wheel, copies, list(dict.fromkeys(roots)), packages)

    def _perhaps_needed(self, ran: list[Path]) -> set[Path]:
        """Of the files that nothing has read yet, those that could be stored if a case read them."""
        policy = self._policy
        source = {path for path in policy.tree.visible() if path.suffix == ".py" and not path.is_relative_to(LAB)}
        imported, modules = [path for path in ran if path.is_relative_to(policy.top)], set[str]()
        for path in imported:
            modules |= (fresh := named_modules(path) - modules)
            imported += [each for each in source if (each.parent if each.stem == "__init__" else each).stem in fresh]
        named = (data for path in imported for data in named_data(path))
        files = source.union(named, *policy.listed_files().values())
        allowed = (path for path in files if not policy.objection(path, imported=path in imported))
        scrubber = Scrubber()
        return {path for path in allowed if not scrubber.finds_secret(path.read_bytes())}

    def _advice(self) -> Iterator[str]:
        reasons = {source.withheld for source in self._snapshot.sources.values()}
        if reasons - {"", HOLDS_SECRET}:
            yield "To store a file, list it under store_files in [tool.trnlab]."
        if names := ", ".join(sorted(self._snapshot.secret_names)):
            yield f"The secret is the value of {names}; if that is none, unset or rename the variable."
        elif HOLDS_SECRET in reasons:
            yield "The secret stands in a URI; a file is stored only without it."
