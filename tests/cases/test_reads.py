"""Which of the files that a sweep read are the user's, and from where they import."""

import json
import os
import sys
from pathlib import Path

import pytest

import trnlab
from trnlab.cases import mentions, reads
from trnlab.cases.reads import Read


def test_the_lab_is_the_package_that_is_running():
    assert [str(reads.LAB)] == trnlab.__path__


def test_a_stamp_is_a_files_size_and_time_and_nothing_else_has_one(tmp_path):
    (file := tmp_path / "data.npy").write_bytes(b"12345")
    os.utime(file, ns=(3 * 10**9, 7 * 10**9))
    assert reads.stamp(file) == (5, 7 * 10**9)
    assert [reads.stamp(path) for path in (tmp_path, tmp_path / "none", tmp_path / ("long" * 100))] == [None] * 3


def test_a_file_is_installed_if_it_belongs_to_python_or_to_a_package():
    installed = [json.__file__, "/env/site-packages/a.py", "/usr/dist-packages/a/b.py", Path(sys.prefix, "pyvenv.cfg")]
    own = ["/a/kernel.py", "/project/my-site-packages/a.py", "/project/pyvenv.cfg", "/zoo/kernel.py"]
    assert [reads.is_installed(Path(path)) for path in installed + own] == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    ("path", "module", "roots", "packages"),
    [
        ("/p/src/one.py", "one", ["/p/src"], {}),
        ("/p/src/pkg/__init__.py", "pkg", ["/p/src"], {}),
        ("/p/src/pkg/sub/__init__.py", "pkg.sub", ["/p/src"], {}),
        ("/p/src/pkg/sub/one.py", "pkg.sub.one", ["/p/src"], {}),
        ("/p/fast.cpython-311-x86_64-linux-gnu.so", "fast", ["/p"], {}),
        ("/p/lib/__init__.py", "mine", [], {"mine": "/p/lib"}),
        ("/p/lib/sub/__init__.py", "mine.sub", [], {}),
        ("/p/lib/one.py", "another_name", [], {}),
        ("/p/weights.npy", "", [], {}),
        ("/p/.env", "", [], {}),
        ("/p/.hidden.py", "hidden", [], {}),
    ],
)
def test_a_module_imports_from_the_folder_above_its_top_package(path, module, roots, packages):
    found = reads.import_roots([Read(Path(path), None, module)] * 2)
    assert found == ([*map(Path, roots)], {name: Path(folder) for name, folder in packages.items()})


def test_data_that_a_file_names_is_looked_for_beside_it_and_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    for name in ("code/near.npy", "here.csv", "up.pt", "code/notes.txt"):
        (tmp_path / name).touch()
    source = tmp_path / "code/suite.py"
    source.write_text(f"names = 'near.npy', 'here.csv', '../up.pt', 'notes.txt', 'no.npz', 3, '{'x' * 300}.npy'")
    monkeypatch.chdir(tmp_path)
    assert sorted(mentions.named_data(source)) == [tmp_path / name for name in ("code/near.npy", "here.csv", "up.pt")]
    source.write_text("Path(__file__).parents[1] / 'code' / 'near.npy', 'code', 'other'")
    assert mentions.named_data(source) == mentions.named_paths(source) == [tmp_path / "code/near.npy"]
    for compiled in (b"\x7fELF\0", b"def ("):
        source.write_bytes(compiled)
        assert mentions.named_data(source) == []
