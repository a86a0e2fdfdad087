import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.vcs.repositories import Repository
from trnlab import vcs


@pytest.fixture
def repo(tmp_path):
    return Repository.create(tmp_path / "repo")


def imported(tree, expression):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(tree.python_path)}
    command = [sys.executable, "-P", "-c", expression]
    return subprocess.check_output(command, cwd=tree.cwd, env=environment, text=True).strip()


@pytest.mark.parametrize("folder", ["", "src/", "on/the/path/"])
def test_the_old_commits_packages_are_imported(repo, monkeypatch, folder):
    monkeypatch.syspath_prepend(repo.root / "on/the/path")
    old = repo.commit({f"{folder}kernels/__init__.py": "AGE = 'old'"})
    repo.commit({f"{folder}kernels/__init__.py": "AGE = 'new'"})
    with vcs.worktree(repo.root, old) as tree:
        assert imported(tree, "import kernels; print(kernels.AGE)") == "old"


def test_the_labs_own_repository_gives_kernels_and_suites_but_not_the_lab(repo):
    names = (
        "trnlab/__init__.py",
        "trnlab/suites/attention.py",
        "trnlab/suites/encoder/__init__.py",
        "trnlab_kernels/__init__.py",
    )
    old = repo.commit({f"src/{name}": "AGE = 'old'" for name in names})
    with vcs.worktree(repo.root, old) as tree:
        ages = "import trnlab, trnlab_kernels; print(hasattr(trnlab, 'AGE'), trnlab_kernels.AGE)"
        assert imported(tree, ages) == "False old"
        assert Path(tree.source("trnlab.suites.attention")).read_text() == "AGE = 'old'"
        assert tree.source("trnlab.suites.encoder") == "trnlab.suites.encoder"
        assert tree.source("trnlab.suites.later") is None


def test_suites_are_found_in_the_old_commit(repo, tmp_path):
    old = repo.commit({"bench/suite.py": "old"})
    repo.commit({"bench/suite.py": "new", "bench/later.py": ""})
    with vcs.worktree(repo.root / "bench", old) as tree:
        assert tree.source("suite.py") == tree.source(str(repo.root / "bench/suite.py"))
        assert Path(tree.source("suite.py")).read_text() == "old"
        assert tree.source("later.py") is None
        assert tree.source(str(tmp_path / "outside.py")) == str(tmp_path / "outside.py")
        assert tree.source("trnlab.suites.attention") == "trnlab.suites.attention"


def test_a_submodule_that_todays_checkout_lacks_is_not_needed(repo, tmp_path):
    inner = Repository.create(tmp_path / "inner")
    inner.commit()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "inner")
    old = repo.commit({"kernel.py": "old"})
    clone = repo.clone(tmp_path / "clone")
    inner.root.rename(tmp_path / "out of reach")
    with vcs.worktree(clone.root, old) as tree:
        assert (tree.root / "kernel.py").read_text() == "old"


def test_a_submodule_is_followed_into_another_and_across_a_move(repo, tmp_path):
    local = ("-c", "protocol.file.allow=always", "submodule")
    inner, outer = Repository.create(tmp_path / "inner"), Repository.create(tmp_path / "outer")
    inner.commit({"kernel.py": "old"})
    outer.git(*local, "add", str(inner.root), "inner")
    outer.commit()
    repo.git(*local, "add", str(outer.root), "vendor")
    repo.git(*local, "update", "--init", "--recursive")
    old, tree, path = repo.commit(), vcs.Tree(repo.root), repo.root / "vendor/inner/kernel.py"
    assert [tree.is_committed(path, blob) for blob in (*tree.blobs([path]), "0" * 10)] == [True, False]
    repo.git("mv", "vendor", "third")
    repo.commit()
    with vcs.worktree(repo.root, old) as baseline:
        assert (baseline.root / "vendor/inner/kernel.py").read_text() == "old"


def test_the_checkout_is_left_as_it_was_even_from_a_hook_and_after_an_error(repo, monkeypatch):
    old = repo.commit({"kernel.py": "old"})
    repo.commit({"kernel.py": "new"})
    repo.write({"kernel.py": "edited"})
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.root / ".git/index"))
    with pytest.raises(KeyboardInterrupt), vcs.worktree(repo.root, old) as tree:
        raise KeyboardInterrupt
    assert not tree.root.exists()
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert repo.git("diff", "--cached") == ""
    assert (repo.root / "kernel.py").read_text() == "edited"
