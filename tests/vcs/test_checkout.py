import pytest

from tests.vcs.repositories import Repository
from trnlab import vcs
from trnlab.cases.errors import UsageError


@pytest.fixture
def repo(tmp_path):
    repository = Repository.create(tmp_path / "a repo")
    repository.commit({"kernel.py": ""})
    return repository


def test_there_is_no_checkout_outside_git_or_before_a_commit(tmp_path):
    for folder in (tmp_path, Repository.create(tmp_path / "empty").root):
        assert vcs.describe(folder) is vcs.lineage(folder) is vcs.resolve(folder, "origin/main") is None


def test_git_need_not_be_installed(repo, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert vcs.describe(repo.root) is None


@pytest.mark.parametrize(("name", "edited"), [("kernel.py", True), ("nëw kernel.py", False), ("results.jsonl", False)])
def test_only_a_tracked_file_counts_as_edited(repo, name, edited):
    repo.write({name: "text"})
    assert vcs.describe(repo.root).edited is edited


def test_a_store_that_was_committed_by_mistake_makes_no_tree_dirty(repo):
    repo.commit({"mlruns/mlflow.db": "one run"})
    repo.write({"mlruns/mlflow.db": "two runs"})
    assert not vcs.describe(repo.root).edited


def test_ci_names_the_branch_of_its_own_detached_head(repo, monkeypatch):
    repo.git("switch", "--detach")
    monkeypatch.setenv("GITHUB_HEAD_REF", "feature")
    assert vcs.describe(repo.root).branch == ""
    monkeypatch.setenv("GITHUB_SHA", repo.git("rev-parse", "HEAD"))
    assert vcs.describe(repo.root).branch == "feature"


def test_the_default_branch_can_be_set(repo):
    repo.git("switch", "--create", "release")
    tip = repo.commit()
    assert tip not in vcs.lineage(repo.root).trunk
    assert tip in vcs.lineage(repo.root, "release").trunk
    with pytest.raises(UsageError, match="no such branch"):
        vcs.lineage(repo.root, "relaese")


def test_a_remote_branch_that_a_ci_clone_lacks_is_fetched(repo, tmp_path):
    main = repo.git("rev-parse", "main")
    repo.git("switch", "--create", "feature")
    repo.commit()
    clone = repo.clone(tmp_path / "clone", "--depth=1")
    assert vcs.resolve(clone.root, "origin/main") == main
    with pytest.raises(UsageError, match="origin/nothing is not in this clone"):
        vcs.resolve(clone.root, "origin/nothing")


@pytest.mark.parametrize("ref", ["nothing", "--all", "HEAD:kernel.py", "HEAD~5", "a/b"])
def test_what_names_no_commit_is_none(repo, ref):
    assert vcs.resolve(repo.root, ref) is None
