"""Keeping account of the code that a sweep really runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from trnlab import vcs
from trnlab.cases.reads import LAB, Read, import_roots, is_installed, named_data
from trnlab.execution.shipment import Cargo
from trnlab.execution.workplace import Workplace
from trnlab.privacy.policy import LARGEST_FILE, Policy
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
            self._say(f"{note}. To store a file, list it under store_files in [tool.trnlab].")
        before, now = self._checkout, vcs.describe(self._policy.root)
        return self._snapshot.added_to(provenance, edited=before != now or bool(before and before.edited))

    def cargo(self) -> Cargo:
        """What other machines need, which is not known until they run: a case may import more than its suite did."""
        policy, place = self._policy, self._place
        read = [each for each in self._snapshot.reads.values() if not each.path.is_relative_to(LAB)]
        code = {path for path in policy.tree.visible() if path.suffix == ".py" and not path.is_relative_to(LAB)}
        named = (data for each in read if each.ran and each.path in code for data in named_data(each.path))
        small = (data for data in named if data.is_relative_to(place.top) and data.stat().st_size <= LARGEST_FILE)
        files = {each.path for each in read} | code | {data for data in small if not policy.tree.ignores(data)}
        files.update(*policy.listed_files().values())
        roots, packages = import_roots(read)
        on_path = [Path(entry) for entry in (*place.paths, *sys.path) if Path(entry).is_relative_to(place.top)]
        roots += [folder for folder in on_path if not is_installed(folder)]
        copies = {path: path for path in files if path.name != "pyproject.toml"} | self._snapshot.settings
        return Cargo(self._snapshot.wheel, copies, list(dict.fromkeys(roots)), packages)
