"""The commands that work on stored sweeps, in a user's folder."""

import json
import xml.etree.ElementTree as ET
import zipfile
from pathlib import Path

import pytest

from tests.cli.project import KERNELS
from tests.tracking.servers import free_port
from tests.tracking.stores import provenance, record, result
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.report import later
from trnlab.sweeps import reproduction, stored_tree
from trnlab.tracking import Store
from trnlab.tracking.journal import Journal
from trnlab.tracking.upload import Upload

DRIFTING = """
@trnlab.sweep()
def steady(rng):
    return doubling(rng)

@trnlab.sweep()
def drifting(rng):
    x = np.full((4, 8), float(os.environ["INPUT"]), "float32")
    return doubling(rng, args=(x,))
"""


def test_reproduce_needs_only_the_store_and_names_what_differs(project, monkeypatch):
    project.suite(DRIFTING)
    monkeypatch.setenv("INPUT", "1")
    run_id = project.simulate("--seed", 7).results[0]["run_id"]
    for name in ("mine.py", "kernels.py"):
        (project.folder / name).unlink()
    monkeypatch.setenv("INPUT", "2")

    outcome = project.trnlab("reproduce", run_id[:8])
    assert outcome.status == 1
    assert "mine/drifting at LNC 1 differs\n    output: " in outcome.output
    assert "1 of 2 results differ" in outcome.output

    (steady,) = Store().connection.cases("tags.case_id = 'mine/steady'")
    outcome = project.trnlab("reproduce", steady.info.run_id)
    assert (outcome.status, outcome.output.splitlines()[-1]) == (0, "All 1 results are bit-identical.")
    assert len(Store().history("sim")) == 1

    assert "of 0 sweeps; 1 in use as a baseline stay whole" in project.trnlab("prune", "--keep", 0).output
    project.suite(DRIFTING)
    project.write("kernels.py", KERNELS)
    project.simulate("--seed", 7)
    assert "of 1 sweeps" in project.trnlab("prune", "--keep", 0).output
    outcome = project.trnlab("reproduce", run_id)
    assert outcome.status == 2
    assert "pruned" in outcome.output


def test_a_rerun_gets_the_logged_wheel_and_the_pinned_packages(tmp_path, monkeypatch):
    index, stored = tmp_path / "index", tmp_path / "stored"
    for folder in (index, stored / "wheel"):
        folder.mkdir(parents=True)
    with zipfile.ZipFile(index / "pinned-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pinned.py", f"LINE = {result('from/the-pin').model_dump_json()!r}")
        wheel.writestr("pinned-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pinned\nVersion: 1.0\n")
        wheel.writestr("pinned-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("pinned-1.0.dist-info/RECORD", "")
    with zipfile.ZipFile(stored / "wheel" / "trnlab-0.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("trnlab/__init__.py", "")
        wheel.writestr("trnlab/__main__.py", "import pinned, sys; open(sys.argv[-1], 'w').write(pinned.LINE)")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    facts = provenance(versions={"python": "3.0.0"}, packages={"pinned": "1.0", "withdrawn": "2.0"})

    said = []
    original = stored_tree.Original("id", facts, [result()], False, stored)
    assert [r.case for r in reproduction.rerun(original, said.append, True)] == ["from/the-pin"]
    assert said[0].startswith("Python differs: 3.0.0 then")
    assert said[-1] == "withdrawn differs: 2.0 then, absent now; the pin could not be installed"


def test_the_last_bit_of_a_metric_is_a_difference():
    before, after = result(latency=0.3), result(latency=0.1 + 0.2)
    assert list(reproduction.differences(before, after, True)) == ["estimated_latency_us: 0.3 -> 0.30000000000000004"]
    assert list(reproduction.differences(before, after, False)) == []
    assert list(reproduction.differences(before, None, True)) == ["the rerun has no such case"]


def test_an_outage_exits_3_and_sync_gates_and_uploads_once(project):
    project.suite()
    assert project.simulate().status == 0
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    outcome = project.simulate("--tracking-uri", f"http://me:hunter2-secret@127.0.0.1:{free_port()}")
    assert outcome.status == 3
    assert "trnlab sync" in outcome.output
    assert "hunter2" not in outcome.output
    assert project.trnlab("sync").status == 3

    assert (
        ": regressed (2 regressed; 2 compared, 0 not compared)"
        in project.trnlab("sync", "--tracking-uri", "mlruns").output
    )
    assert project.trnlab("sync", "--tracking-uri", "mlruns").output == "Nothing to upload.\n"
    assert "kernels.py:" in project.trnlab("report", outcome.results[0]["run_id"]).output
    assert "NOT GATED" not in project.trnlab("report").output


def test_sync_does_not_pass_a_sweep_whose_chosen_baseline_was_never_compared(project):
    down = Store(f"http://127.0.0.1:{free_port()}")
    with down.start_sweep(provenance(options={"baseline": "main"})) as sweep:
        sweep.log(result())
        with pytest.raises(UnfitEnvironmentError):
            sweep.finish()
    assert ": ungated (" in project.trnlab("sync", "--tracking-uri", "mlruns").output


def leave_in_the_journal(project, monkeypatch):
    """As if the command were killed during its last uploads."""
    with monkeypatch.context() as patch:
        patch.setattr(Upload, "close", lambda self: 1 / 0)
        assert project.simulate().status == 3
    assert Store().history("sim") == []


def test_a_waiting_journal_is_uploaded_before_the_next_sweep_is_gated(project, monkeypatch):
    project.suite()
    leave_in_the_journal(project, monkeypatch)
    project.write("mlruns/journal/x/state.json", "")
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 16")
    outcome = project.simulate()
    assert (outcome.status, "journal/x is damaged" in outcome.output) == (1, True)


@pytest.mark.parametrize("damaged", ["state.json", "sweep/provenance.json", "sweep/results.jsonl"])
def test_a_damaged_journal_is_named_and_holds_up_no_other(project, damaged):
    down = Store(f"http://127.0.0.1:{free_port()}")
    for _ in range(2):
        with down.start_sweep(provenance()) as sweep:
            sweep.log(result())
    first, _ = Journal.all(Path("mlruns"))
    (first.folder / damaged).write_text("{\n")
    outcome = project.trnlab("sync", "--tracking-uri", "mlruns")
    assert (outcome.status, outcome.output.count("Uploaded"), first.key in outcome.output) == (3, 1, True)


def test_report_shows_a_sweep_and_accept_signs_with_gits_user(project):
    record(Store(), [result()])
    page = f"<p>As it was judged</p>{later.SLOT}"
    run_id, _ = record(Store(), [result(latency=140, transfers=512)], lambda *_: {"report.html": page})
    files = ["--html", "out/r.html", "--junit", "r.xml", "--markdown", "r.md", "--results", "r.jsonl"]
    outcome = project.trnlab("report", *files)
    assert outcome.status == 0
    assert "kernel.py:84 dma_copy: 64 -> 512 transfers" in outcome.output
    assert Path("out/r.html").read_text() == page
    assert len(ET.parse("r.xml").findall(".//failure")) == 1
    assert json.loads(Path("r.jsonl").read_text())["run_id"] == run_id

    for command in (["init"], ["config", "user.name", "Ada"], ["config", "user.email", "ada@example.com"]):
        project.git(*command)
    assert project.trnlab("accept", "ffff0000", "--reason", "wider").status == 2
    assert project.trnlab("accept", "#2", "--reason", "wider").status == 0
    assert [a.by for a in Store().sweep(run_id).acceptances.values()] == ["Ada <ada@example.com>"]
    assert "later accepted by Ada <ada@example.com>: wider" in project.trnlab("report", *files).output
    stored, _, added = Path("out/r.html").read_text().partition("<section")
    assert (stored, "accepted by Ada &lt;ada@example.com&gt;: wider" in added) == ("<p>As it was judged</p>", True)
