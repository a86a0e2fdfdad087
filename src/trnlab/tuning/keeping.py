"""Handing finished searches to the store, without what may not be stored."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from trnlab import vcs
from trnlab.backends.launches import estimate_version
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.reads import Read
from trnlab.cases.trials import Search, Trial
from trnlab.privacy.redaction import Redactor
from trnlab.report import tuning as report
from trnlab.sweeps import origins, stored
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.running import scratch_folder
from trnlab.sweeps.witness import Witness
from trnlab.tracking.searches import SearchLog


class Keeper:
    def __init__(self, options: SweepOptions, own_options: Mapping[str, object]) -> None:
        """It opens the store at once, so that one which cannot be used costs no search."""
        self._options, self._checkout = options, vcs.describe(options.settings.root)
        self._params = {
            **{name: value for name, value in own_options.items() if value is not None},
            "seed": options.seed,
            "target": options.target,
            "nki": options.nki.release or "any",
            "timing_model": estimate_version(options.target, options.costs.table),
        }
        try:
            self._log = SearchLog(stored.open_store(options.tracking_uri, options.settings).connection)
        except UnfitEnvironmentError as error:
            raise UnfitEnvironmentError(f"{error}. With --no-track, tune needs no store") from None

    def keep(self, searches: Sequence[Search], reads: Sequence[Read], say: Callable[[str], None]) -> list[str]:
        """The ids of the searches' runs."""
        place = origins.workplace(self._options.settings.root)
        with scratch_folder() as scratch:
            witness = Witness(self._options, place, self._checkout, scratch, say)
            witness.saw(reads)
            storable = [_storable(search, witness.redactor) for search in searches]
        try:
            run_ids = [
                self._log.add(each, self._params, self._checkout, report.render_html([each])) for each in storable
            ]
        except UnfitEnvironmentError as error:
            raise UnfitEnvironmentError(f"{error}. The trials are kept, and the same command stores them") from None
        say(f"The trials and their plots are in the MLflow experiment {self._log.name}; browse it with `trnlab ui`")
        return run_ids


def _storable(search: Search, redactor: Redactor) -> Search:
    def redacted(trial: Trial) -> Trial:
        measured = trial.measured and redactor.result(trial.measured)
        return Trial(point=trial.point, simulated=redactor.result(trial.simulated), measured=measured)

    return replace(search, trials={point: redacted(trial) for point, trial in search.trials.items()})
