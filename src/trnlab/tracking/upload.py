"""Copy a journal into the store. Every step can be repeated, so an upload that broke off ends with one run each."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from trnlab.cases.reads import Stamp, stamp
from trnlab.cases.result import Result, Status
from trnlab.gate import Sweep
from trnlab.gate.regressions import Fate
from trnlab.trace import Finding
from trnlab.tracking import captions, deletions, identity, index, layout, states, tally, views
from trnlab.tracking.connection import Connection, now_ms, tag_is
from trnlab.tracking.journal import Journal

if TYPE_CHECKING:
    from mlflow.entities import Run

_UNFINISHED = "attributes.status = 'RUNNING'"


class Upload:
    """Finds or creates the sweep's run, then follows the journal."""

    def __init__(self, connection: Connection, journal: Journal) -> None:
        self._connection = connection
        self._journal = journal
        self._provenance = journal.provenance
        self._started_ms = journal.state.started_ms
        connection.prepare_to_log()
        self._links = views.Links(connection.experiments)
        self._sent: dict[Path, Stamp | None] = {}
        self._offset = 0
        self._position = 0
        self._tally = tally.Tally()
        self._uploaded: dict[int, str] = {}
        """The case runs that an earlier attempt finished, by position."""
        self._run = self._find_sweep() or self._create_sweep()
        self.run_id: str = self._run.info.run_id
        self._number = int(self._run.data.tags[layout.SWEEP_NUMBER])
        self._sweep = self._as_sweep(self._number)
        journal.update(run_id=self.run_id)

    def send_provenance(self) -> None:
        provenance = self._provenance
        params = {name: value for name, value in provenance.options.items() if value is not None}
        params |= {f"version.{name}": version for name, version in provenance.versions.items()}
        self._connection.log(
            self.run_id,
            params={**params, "seed": provenance.seed},
            metrics={layout.SWEEP_NUMBER: self._number},
            timestamp=self._started_ms,
        )
        self._send_own_files()

    def send_everything(self) -> tuple[str, str]:
        self.send_provenance()
        self.send_results()
        return self.close()

    def send_results(self, keep_going: Callable[[], bool] = lambda: True) -> bool:
        """Send the results that were journalled since the last call. False if it was told to stop first."""
        gated = self._journal.state.gated
        for result, offset in self._journal.read(self._offset):
            if not keep_going():
                return False
            case_id = self._uploaded.pop(self._position, None) or self._send_case(result, gated)
            self._tally.add(result, self._links.case(case_id), Fate.at_first_sight(result, self._sweep))
            self._offset, self._position = offset, self._position + 1
        return True

    def close(self) -> tuple[str, str]:
        """Send the sweep's own files, and return its verdict and headline. What makes it a baseline is written last."""
        connection, state = self._connection, self._journal.state
        self._discard_unfinished_cases()
        self._discard_twins(self.run_id)
        index.write(self._journal.artifacts / layout.RESULTS, self._journal.artifacts / layout.INDEX)
        self._journal.write_manifest()
        self._send_own_files(with_results=True)
        self._provenance = self._journal.provenance  # which files the sweep read is known only now
        self._sweep = self._as_sweep(self._number)
        chose_baseline = bool(self._provenance.options.get("baseline"))
        verdict = self._tally.verdict(finished=state.finished, gated=state.gated, chose_baseline=chose_baseline)
        links = self._links.in_sweep(self.run_id, report=(self._journal.artifacts / layout.REPORT).exists())
        caption = self._tally.caption(self._sweep, verdict, links, self._provenance.trial)
        tags = {
            **identity.tags_of(self._provenance),
            **caption.tags,
            **states.described(caption.description),
            layout.NAME: caption.name,
        }
        if self._provenance.format < layout.FORMAT:  # the release that ran it may have uploaded a part
            tags[layout.FIRST_FORMAT] = str(self._provenance.format)
        counts = {
            layout.CASES: self._position,
            "compared": self._tally.headline.compared,
            **{status.value: self._tally.counts[status.value] for status in Status},
        }
        lists = {
            name: text for name, text in self._tally.lists().items() if layout.key(name) not in self._run.data.params
        }
        connection.log(self.run_id, tags=tags, params=lists, metrics=counts, timestamp=self._started_ms)
        views.save_views(connection, self.run_id)
        if self._tally.counts["regressed"]:
            views.save_regressions(connection, self.run_id, self._number)
        connection.client.set_terminated(self.run_id, caption.status)
        if state.finished and state.gated:
            connection.client.set_tag(self.run_id, layout.COMPLETE, "true", synchronous=True)
        return verdict, str(self._tally.headline)

    def break_off(self) -> None:
        """Say that the sweep is not running any more, although its journal has more to send."""
        name = tally.name(self._sweep, captions.INTERRUPTED, self._provenance.trial)
        self._connection.log(self.run_id, tags={layout.NAME: name, layout.VERDICT: captions.INTERRUPTED})
        self._connection.client.set_terminated(self.run_id, "KILLED")

    def _send_own_files(self, *, with_results: bool = False) -> None:
        """Those that are new or have changed."""
        artifacts, folder = self._connection.artifacts(self._run), self._journal.artifacts
        for path in sorted(folder.rglob("*")):
            is_due = with_results or path.name in (layout.PROVENANCE, layout.PINS) or path.parent != folder
            if is_due and (now := stamp(path)) != self._sent.get(path):
                artifacts.log_artifact(
                    str(path), None if path.parent == folder else str(path.parent.relative_to(folder))
                )
                self._sent[path] = now

    def _find_sweep(self) -> Run | None:
        run = self._discard_twins(self._journal.state.run_id)
        if run is None:
            return None
        for case in self._connection.cases(tag_is(layout.SWEEP_ID, run.info.run_id)):
            if case.info.status != "RUNNING":
                self._uploaded[int(case.data.tags[layout.POSITION])] = case.info.run_id
        return run

    def _discard_twins(self, run_id: str) -> Run | None:
        """The journal's run. It has twins if a request was repeated because its answer was lost."""
        runs = self._connection.sweeps(tag_is(layout.JOURNAL_KEY, self._journal.key))
        ours_first = sorted(runs, key=lambda run: run.info.run_id != run_id)
        for twin in ours_first[1:]:
            self._connection.client.delete_run(twin.info.run_id)
        return next(iter(ours_first), None)

    def _create_sweep(self) -> Run:
        provenance, connection = self._provenance, self._connection
        number = deletions.next_number(connection)
        tags = {
            **self._common_tags(),
            layout.JOURNAL_KEY: self._journal.key,
            layout.SWEEP_NUMBER: str(number),
            **identity.tags_of(provenance),
            layout.VERDICT: "running",
            layout.COMPLETE: "false",
            layout.TRIAL: str(provenance.trial).lower(),
        }
        name = tally.name(self._as_sweep(number), trial=provenance.trial)
        run = connection.client.create_run(connection.experiments.sweeps, self._started_ms, tags, name)
        views.set_tag(connection, connection.experiments.sweeps, layout.LAST_NUMBER, str(number))
        return run

    def _as_sweep(self, number: int) -> Sweep:
        tags = {**self._common_tags(), **identity.tags_of(self._provenance), layout.SWEEP_NUMBER: str(number)}
        return identity.as_sweep(tags, self._journal.key, self._started_ms)

    def _common_tags(self) -> dict[str, str]:
        provenance = self._provenance
        tags = {
            layout.FORMAT_TAG: str(layout.FORMAT),
            layout.BACKEND: provenance.backend,
            layout.COMMIT: provenance.commit,
            layout.BRANCH: provenance.branch,
            "mlflow.source.git.commit": provenance.commit,
            layout.USER: provenance.user,
        }
        return {name: layout.value(text, layout.NAME_LENGTH) for name, text in tags.items() if text}

    def _send_case(self, result: Result, gated: bool) -> str:
        connection = self._connection
        history, points = views.place_in_history(result, self._number)
        keys = {
            **self._common_tags(),
            layout.SWEEP_ID: self.run_id,
            layout.POSITION: str(self._position),
            layout.SERIES: layout.series_key(result.series),
            layout.VERDICT: captions.case_verdict(result, gated),
            **history,
        }
        name = captions.of_case(result, self._sweep, gated, {}).name
        run = connection.client.create_run(connection.experiments.cases, now_ms(), keys, name)
        run_id = run.info.run_id

        folder = self._journal.files(self._position)
        links = self._links.in_case(run_id, self.run_id, result, timeline=(folder / layout.TIMELINE).exists())
        caption = captions.of_case(result, self._sweep, gated, links)
        tags = {**captions.case_facts(result), **caption.tags, **states.described(caption.description)}
        tags = {name: text for name, text in tags.items() if name not in keys}
        if tables := _write_derived_files(result, folder):
            tags["mlflow.loggedArtifacts"] = json.dumps([{"path": table, "type": "table"} for table in tables])
        metrics = {**result.metrics, **caption.metrics, layout.SWEEP_NUMBER: self._number}
        connection.log(run_id, tags=tags, params={**result.params, "lnc": result.lnc}, metrics=metrics, points=points)
        connection.artifacts(run).log_artifacts(str(folder))
        connection.client.set_terminated(run_id, caption.status)
        return run_id

    def _discard_unfinished_cases(self) -> None:
        """Runs that a broken attempt, or a repeated request, left half written. Each has been sent again whole."""
        for run in list(self._connection.cases(tag_is(layout.SWEEP_ID, self.run_id), _UNFINISHED)):
            self._connection.client.delete_run(run.info.run_id)


def _write_derived_files(result: Result, folder: Path) -> list[str]:
    """Write the result, and its findings and samples as tables. MLflow's `log_table` would round the numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / layout.RESULT).write_text(result.model_dump_json(indent=1, exclude={"artifacts"}), encoding="utf-8")
    tables = {}
    if result.findings:
        rows = [list(asdict(finding).values()) for finding in result.findings]
        tables[layout.FINDINGS] = {"columns": [column.name for column in fields(Finding)], "data": rows}
    if result.samples:
        rows = [[clock, sample] for clock, samples in result.samples.items() for sample in samples]
        tables[layout.SAMPLES] = {"columns": ["clock", "microseconds"], "data": rows}
    for name, table in tables.items():
        (folder / name).write_text(json.dumps(table), encoding="utf-8")
    return list(tables)
