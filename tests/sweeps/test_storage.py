"""What a sweep stores, and that what it leaves out can still be reproduced."""

import errno
import gc
import hashlib
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.sweeps.checkout import KERN, MINE, SETTINGS, last_line, statuses
from tests.tracking.stores import result
from trnlab import trace
from trnlab.cases.reads import LAB
from trnlab.cases.result import Status
from trnlab.sweeps import running
from trnlab.sweeps.reproduction import differences
from trnlab.tracking import Store, wheel

READS_EVERYTHING = """\
import json
from pathlib import Path

import fresh
import local
import numpy as np
import pkg

def never_called():
    return np.loadtxt("../private/unread.csv")

if __name__ == "__main__":
    from test.support import main

TRACKED = json.loads(Path("tracked.json").read_text())
"""


def test_only_tracked_and_imported_files_are_stored_and_the_rest_comes_from_the_disk(repo):
    repo.add(
        {"tracked.json": "[1]", "unread.py": "", "pkg/__init__.py": "", ".gitignore": "mlruns\nlocal*\nscratch*\n"}
    )
    repo.write("pyproject.toml", SETTINGS + '[tool.other]\npassword = "MINE-ALONE-1"')
    repo.write(
        "mine.py", READS_EVERYTHING + MINE.replace("    x = ", '    open("../private/read.csv").read()\n    x = ')
    )
    repo.commit()
    private = {"local.py": "# MINE-ALONE-2", "pkg/scratch_keys.py": "# MINE-ALONE-3", "pkg/draft.py": "# MINE-ALONE-4"}
    repo.add({**private, "../private/unread.csv": "MINE-ALONE-5", "../private/read.csv": "MINE-ALONE-6"})
    repo.add({"fresh.py": "NEW = 1", "tracked.json": "[2]"})

    outcome = repo.sim()
    run_id = outcome["scale"]["run_id"]
    stored = repo.suite_files(run_id)
    assert set(stored) == {"fresh.py", "kern.py", "mine.py", "pkg/__init__.py", "pyproject.toml", "tracked.json"}
    assert stored["tracked.json"].read_text() == "[2]"
    assert repo.holders("MINE-ALONE-") == []
    assert "local.py (git ignores it), ../private/read.csv (it lies outside the project)" in outcome.output
    assert Store().provenance(run_id).sources["local.py"].sha256 == hashlib.sha256(b"# MINE-ALONE-2").hexdigest()

    repo.git("checkout", ".")
    Path("fresh.py").unlink()
    assert last_line(repo.trnlab("reproduce", run_id)) == "All 1 results are bit-identical."
    repo.write("local.py", "# edited")
    refused = repo.trnlab("reproduce", run_id)
    assert (refused.status, "local.py" in refused.output, "read.csv" in refused.output) == (3, True, False)


def test_the_settings_can_list_more(repo):
    repo.write("pyproject.toml", SETTINGS + 'store_files = ["local/*.bin", "../shapes.txt", "missing.npy"]')
    repo.add({"local/a.bin": "A", "local/b.txt": "MINE-ALONE", "../shapes.txt": "B"})
    outcome = repo.sim()
    assert {"local/a.bin", "_up_/shapes.txt"} <= set(repo.suite_files(outcome["scale"]["run_id"]))
    assert repo.holders("MINE-ALONE") == []
    assert "missing.npy, but there is no such file" in outcome.output


def test_outside_git_only_imported_source_is_stored(project):
    project.suite("open('notes.csv').read()\n@trnlab.sweep()\ndef f(rng): return doubling(rng)")
    project.write("notes.csv", "1")
    project.write("unrelated.py", "")
    sources = Store().provenance(project.simulate()["f"]["run_id"]).sources
    assert {name: bool(source.withheld) for name, source in sources.items()} == {
        "mine.py": False,
        "kernels.py": False,
        "notes.csv": True,
    }


def test_withheld_source_and_data_do_not_get_in_by_a_detour(repo):
    repo.add(
        {"local_kern.py": KERN.replace("operand0=3.0", "operand0=3.0, name='MINE-ALONE'.lower()"), "local.csv": "7"}
    )
    repo.write("local_helper.py", "def fail(rng):\n    return 'MINE-ALONE' / 0\n")
    more = """
        import local_helper, numpy as np

        raises = trnlab.sweep()(local_helper.fail)

        @trnlab.sweep()
        def wrong(rng):
            x = np.full((4, 4), np.loadtxt("local.csv"), "float32")
            return trnlab.Case(kernel=triple, args=(x,), reference=lambda x: x)
    """
    repo.write("mine.py", more)
    repo.write("mine.py", MINE.replace("from kern", "from local_kern") + Path("mine.py").read_text())
    outcome = repo.sim()
    assert statuses(outcome) == (1, "passed", "error", "failed")
    assert repo.holders("MINE-ALONE") == []
    assert "may come from local_" in outcome["wrong"]["details"]["not_stored"]
    stored = repo.stored()
    assert not any(name.endswith(".npz") for name in stored)
    traces = [trace.from_bytes(content) for name, content in stored.items() if name.endswith(".trace")]
    assert {text for each in traces for _, text in each.statements.values()} == {""}


def test_no_secret_is_stored_and_ids_and_source_stay_whole(repo, monkeypatch):
    names = [
        "PGPASSWORD",
        "OPENAI_KEY",
        "GITHUB_PAT",
        "DB_PASS",
        "hf_token",
        "SSH_MINE-ALONE_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
    ]
    for number, name in enumerate(names):
        monkeypatch.setenv(name, f"hush-hush-{number}")
    models = ["hf://small@v2", "hf://large@v2", "https://a:hush-hush-a@host", "https://b:hush-hush-b@host"]
    monkeypatch.setenv("MODELS", " ".join(models))
    repo.write("widths.py", "COLUMNS = [512, 2048, 512, 2048]\nEXAMPLE = 'hf://small@v2'")
    repo.write(
        "mine.py",
        """
        import os, trnlab
        from kern import triple
        from widths import COLUMNS

        MODELS = os.environ["MODELS"].split()
        os.environ["LATER_SECRET"] = "hush-" + "hush-later"

        @trnlab.sweep(model=MODELS)
        def scale(rng, model):
            os.environ["BRIEF_TOKEN"] = "hush-" + "hush-brief"
            print(dict(os.environ))
            del os.environ["BRIEF_TOKEN"]
            x = rng.random((128, COLUMNS[MODELS.index(model)]), "float32")
            return trnlab.Case(kernel=triple, args=(x,), reference=lambda x: x * 3)
        """,
    )
    repo.commit()
    first = repo.sim("--junit", "mlruns/junit.xml")
    assert (repo.holders("hush-hush"), "hush-hush" in first.output) == ([], False)
    assert repo.holders("'TOKENIZERS_PARALLELISM': 'false'")
    assert [result["params"]["model"] for result in first.results] == [*models[:2], *["https://***@host"] * 2]
    assert repo.suite_files(first.results[0]["run_id"])["widths.py"].read_text() == Path("widths.py").read_text()

    second = repo.sim()
    assert [result["verdicts"][0]["change_pct"] for result in second.results] == [0, 0, 0, 0]


def test_source_that_holds_a_secret_is_left_out_and_not_altered(repo, monkeypatch):
    monkeypatch.setenv("API_KEY", "hush-hush")
    repo.edit("kern.py", "STEP = 2048", "STEP = 2048  # hush-hush")
    outcome = repo.sim()
    assert "kern.py (it holds a secret). The secret is the value of API_KEY;" in outcome.output
    assert "store_files" not in outcome.output
    assert "kern.py" not in repo.suite_files(outcome["scale"]["run_id"])
    assert repo.holders("hush-hush") == []


def test_the_wheel_of_trnlabs_own_checkout_follows_the_same_rule(tmp_path, monkeypatch):
    top = tmp_path.resolve()
    files = ["trnlab/__init__.py", "trnlab/page.css", "trnlab_kernels/__init__.py"]
    for name in [*files, "trnlab/keys.py", "trnlab/notes.txt", "trnlab_kernels/draft.py", "trnlab_kernels/new.py"]:
        (top / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (top / "src" / name).write_text("")
    (top / ".gitignore").write_text("keys.py")
    for command in (["init"], ["add", *(f"src/{name}" for name in files)]):
        subprocess.run(["git", *command], cwd=top, check=True, capture_output=True)
    monkeypatch.setattr(wheel, "LAB", top / "src" / LAB.name)
    monkeypatch.delenv("TRNLAB_WHEEL", raising=False)

    imported = {"trnlab.keys", "trnlab_kernels.new"}
    packed, _ = wheel.pack(tmp_path / "packed", imported)
    with zipfile.ZipFile(packed) as archive:
        assert {name for name in archive.namelist() if "dist-info" not in name} == {*files, "trnlab_kernels/new.py"}
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("trnlab/notes.txt", "")
    monkeypatch.setenv("TRNLAB_WHEEL", str(packed))
    with zipfile.ZipFile(wheel.pack(tmp_path / "built", imported)[0]) as archive:
        assert "trnlab/notes.txt" not in archive.namelist()


def test_a_secret_from_a_dot_file_is_masked_although_the_worker_dies(repo):
    repo.write(".env", "hush-hush-dot")
    dies = """
        import os, trnlab
        TEXT = open(".env").read()

        @trnlab.sweep()
        def dies(rng):
            os.environ["HF_TOKEN"] = TEXT
            print(TEXT)
            os._exit(3)
    """
    repo.write("mine.py", dies)
    outcome = repo.sim()
    assert (statuses(outcome), "| ***" in outcome.output, repo.holders("hush-hush-dot")) == ((1, "error"), True, [])


def test_reproduce_takes_from_the_commit_what_was_read_unobserved(repo):
    reads = """    import subprocess; subprocess.run(["cat", "data/rows"], check=True)\n    x = """
    repo.add({"data/rows": "128", "mine.py": MINE.replace("    x = ", reads)})
    repo.commit()
    tracked = repo.sim()["scale"]["run_id"]
    repo.git("rm", "data/rows")
    repo.commit()
    assert last_line(repo.trnlab("reproduce", tracked)) == "All 1 results are bit-identical."


def test_a_rerun_that_ends_in_an_error_shows_it():
    rerun = result(status=Status.ERROR, message="FileNotFoundError: w.bin\nrepeat: trnlab simulate")
    assert list(differences(result(), rerun, True)) == ["the rerun ended in an error: FileNotFoundError: w.bin"]


def test_ray_nodes_get_what_was_read_and_of_the_rest_what_could_be_stored(repo, monkeypatch):
    later = 'import local\ndef later():\n    import fresh\n    return "customers.csv", "shapes.csv"\n'
    repo.add({"mine.py": MINE + later, "shapes.csv": "1", "unread.py": "", "leaky.py": "# hush-hush"})
    repo.commit()
    repo.add(dict.fromkeys(["local.py", "fresh.py", "scratch_keys.py", "customers.csv"], ""))
    monkeypatch.setenv("API_KEY", "hush-hush")
    sent = set()
    monkeypatch.setattr(running, "ray_pool", lambda _, local, cargo: sent.update(cargo.files) or local)
    assert (
        "Sent to the Ray nodes, since the suites read them, but not stored: local.py\n"
        in repo.sim("--ray", "127.0.0.1:1").output
    )
    assert {path.stem for path in sent} == {"mine", "kern", "local", "fresh", "unread", "shapes", "pyproject"}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_wheel_that_finds_no_room_raises_once(tmp_path, monkeypatch):
    monkeypatch.delenv("TRNLAB_WHEEL", raising=False)
    packed, _ = wheel.pack(tmp_path, set())
    packed.unlink()
    packed.symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        wheel.pack(tmp_path, set())
    gc.collect()
