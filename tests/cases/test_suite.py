"""Importing a suite's file."""

import sys

import pytest

from trnlab.cases import suite
from trnlab.cases.errors import UsageError

SWEEP = "import trnlab\n@trnlab.sweep\ndef f(rng): ...\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write the files, load the first as a suite, and return the name of its module."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = set(sys.modules)

    def run(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        ((sweep, _),) = suite.load(str(tmp_path / next(iter(files)))).values()
        return sweep.function.__module__

    yield run
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(vars(sys.modules[name]).get("__file__")):
            del sys.modules[name]


def test_a_suite_imports_its_siblings_and_leaves_no_bytecode(load, tmp_path):
    assert load({"my_suite.py": "import my_kernel\n" + SWEEP, "my_kernel.py": ""}) == "my_suite"
    assert not list(tmp_path.rglob("*.pyc"))
    assert not sys.dont_write_bytecode


def test_a_suite_in_a_package_may_import_its_siblings_in_each_way(load):
    text = "from . import near\nimport my_package.far\nimport my_bare\n" + SWEEP
    others = ["__init__", "far", "inner/__init__", "inner/near", "inner/my_bare"]
    files = {"my_package/inner/cases.py": text} | {f"my_package/{name}.py": "" for name in others}
    assert load(files) == "my_package.inner.cases"


def test_a_folder_that_python_cannot_name_is_no_package(load):
    assert load({"my-kernels/my_suite.py": SWEEP, "my-kernels/__init__.py": ""}) == "my_suite"


def test_a_suite_beside_the_user_wins_over_a_module_of_its_name_that_is_not_imported(load, tmp_path):
    sys.path.insert(0, str(tmp_path / "elsewhere"))
    assert load({"my_suite.py": SWEEP, "elsewhere/my_suite.py": ""}) == "my_suite"


@pytest.mark.parametrize("stem", ["json", "my.suite"])
def test_a_suite_whose_name_is_taken_or_has_a_dot_is_still_the_file_given(load, stem):
    assert load({f"{stem}.py": SWEEP}) != stem
    assert sys.modules["json"].loads("1") == 1


def test_a_file_without_a_sweep_is_refused(load):
    with pytest.raises(UsageError, match="has no sweep"):
        load({"my_empty.py": ""})


def test_a_missing_suite_is_told_from_one_whose_import_is_missing(tmp_path, monkeypatch):
    (tmp_path / "my_broken.py").write_text("import my_typo")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UsageError, match=r"there is no suite 'my_typo\.cases'.* none of .*attention"):
        suite.load("my_typo.cases")
    with pytest.raises(ModuleNotFoundError, match="my_typo"):
        suite.load("my_broken")
