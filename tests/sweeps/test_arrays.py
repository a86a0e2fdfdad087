"""A failure's arrays are stored only if they cannot have come from data that is not."""

import contextlib
import re
import sqlite3
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.sweeps.checkout import SETTINGS
from trnlab.privacy import aside

SUITE = """\
import importlib, os, sqlite3, subprocess
from pathlib import Path

import numpy as np
import trnlab
from kern import triple


@trnlab.sweep()
def wrong(rng):
    x = np.full((4, 4), {}, "float32")
    return trnlab.Case(kernel=triple, args=(x,), reference=lambda x: x)
"""
PARQUET = 'importlib.import_module("pyarrow.parquet").read_table({})["x"][0].as_py()'


@pytest.fixture
def data(repo, tmp_path, monkeypatch):
    repo.add({"local/other.txt": "", "local_numbers.py": "X = 7", "../.cache/x.txt": "7"})
    pyarrow.parquet.write_table(pa.table({"x": [7]}), "local/x.bin")
    with contextlib.closing(sqlite3.connect("local/x.db")) as database:
        database.executescript("CREATE TABLE t(x); INSERT INTO t VALUES (7)")
    monkeypatch.setenv("DATA", str(tmp_path / ".cache"))
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)  # saves packing a real one


def sweep(repo, expression, *arguments):
    """The note on what was left out, and the stored arrays."""
    repo.write("mine.py", SUITE.format(expression))
    result = repo.sim(*arguments)["wrong"]
    assert result["status"] == "failed", result["message"]
    return result["details"].get("not_stored", ""), list(Path("mlruns").rglob("*.npz"))


def first_input(path):
    with np.load(path) as arrays:
        return arrays["args[0]"].flat[0]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (PARQUET.format('"local/x.bin"'), "pyarrow"),
        ('sqlite3.connect("file:local/x.db?mode=ro", uri=True).execute("SELECT x FROM t").fetchone()[0]', "local/x.db"),
        ('np.loadtxt(os.path.join(os.environ["DATA"], "x.txt"))', "../.cache/x.txt"),
        ('importlib.import_module("local_numbers").X', "local_numbers.py"),
        ('int(subprocess.check_output(["cat", "../.cache/x.txt"]))', "another program"),
    ],
)
def test_arrays_that_may_be_private_are_kept_on_this_machine(repo, data, expression, cause):
    note, stored = sweep(repo, expression)
    assert (cause in note, stored) == (True, [])
    (copy,) = re.findall(r"a local copy is (.*)\)", note)
    assert (first_input(copy), Path(copy).is_relative_to(repo.folder)) == (7, False)


def test_a_librarys_own_cache_and_compiled_code_keep_no_drawn_input_out(repo, data, monkeypatch, tmp_path):
    library = (
        "import mimetypes, os, scipy.special\nmimetypes.init()\nSEVEN = int(open(os.environ['DATA'] + '/x.txt').read())"
    )
    repo.write("../site-packages/cached.py", library + "\nimport subprocess; subprocess.run('true')")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    note, (stored,) = sweep(repo, 'rng.integers(1, 2) * importlib.import_module("cached").SEVEN')
    assert (note, first_input(stored)) == ("", 7)


def test_store_files_vouches_for_the_data_that_it_lists_and_for_no_other(repo, data):
    expression = PARQUET.format('Path("local") / "x.bin"')
    repo.write("pyproject.toml", SETTINGS + 'store_files = ["local/other.txt"]')
    assert sweep(repo, expression)[1] == []
    repo.write("pyproject.toml", SETTINGS + 'store_files = ["local/x.bin"]')
    note, (stored,) = sweep(repo, expression)
    assert (note, first_input(stored)) == ("", 7)


def test_the_oldest_local_copies_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(aside, "ROOM_BYTES", 5)
    (source := tmp_path / "a.npz").write_text("one")
    first = aside.set_aside(source)
    source.write_text("two")
    assert (aside.set_aside(source).read_text(), first.exists()) == ("two", False)
