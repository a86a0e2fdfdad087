"""The code that is judged is the checkout's, and a run is clean only if that code is the commit's."""

import os
import sys

import pytest

from tests.sweeps.checkout import KERN, SETTINGS, Checkout, install, statuses
from tests.vcs.repositories import Repository

HOOK = """
import importlib.util, sys

class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "kern" else None

sys.meta_path.append(Finder)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "env" / "site-packages"
    folder.mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    return folder


def test_the_checkouts_package_hides_an_installed_copy(repo, site):
    repo.move("kern.py", "src/kern/__init__.py")
    install(site, "kern", {"kern/__init__.py": KERN}, repo.folder)
    repo.edit("src/kern/__init__.py", "3.0", "4.0")
    assert statuses(repo.sim()) == (1, "failed")


def test_a_copy_that_cannot_be_hidden_serves_only_while_it_is_faithful(repo, site):
    repo.move("kern.py", "lib/__init__.py")
    repo.commit()
    install(site, "kern", {"kern/__init__.py": KERN}, repo.folder)
    repo.write("build/lib/kern/__init__.py", KERN)
    faithful = repo.sim()
    assert (faithful.status, repo.is_dirty()) == (0, False)
    assert "lib/__init__.py" in repo.suite_files(faithful["scale"]["run_id"])

    repo.slow("lib/__init__.py")
    stale = repo.sim()
    assert stale.status == 2
    assert all(str(file) in stale.output for file in (site / "kern/__init__.py", repo.folder / "lib/__init__.py"))

    (site / "kern/__init__.py").write_text((repo.folder / "lib/__init__.py").read_text())
    refused = repo.sim("--baseline", "HEAD~", "--seed", 1)
    assert (refused.status, "read today's" in refused.output) == (2, True)


def test_a_stale_copy_inside_the_checkout_is_refused_too(repo, monkeypatch):
    repo.move("kern.py", "python/kern/__init__.py")
    repo.commit()
    site = repo.folder / "local-packages"
    install(site, "kern", {"kern/__init__.py": KERN}, repo.folder)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")]))
    assert repo.sim().status == 0
    repo.edit("python/kern/__init__.py", "3.0", "4.0")
    stale = repo.sim()
    assert (stale.status, "differs from the checkout's" in stale.output) == (2, True)


def test_another_clone_on_the_path_is_refused(repo, tmp_path, monkeypatch):
    repo.move("kern.py", "lib/kern.py")
    repo.commit()
    repo.git("clone", ".", str(tmp_path / "other"))
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "other/lib")])
    repo.edit("lib/kern.py", "3.0", "4.0")
    assert repo.sim().status == 2


def test_a_baseline_runs_its_own_kernel_behind_an_editable_install(repo, site, monkeypatch):
    repo.move("kern.py", "lib/__init__.py")
    (site / "sitecustomize.py").write_text(HOOK.format(file=str(repo.folder / "lib/__init__.py")))
    monkeypatch.setenv("PYTHONPATH", ":".join([str(site), *sys.path]))
    repo.commit()
    repo.slow("lib/__init__.py")
    outcome = repo.sim("--baseline", "HEAD~")
    assert statuses(outcome) == (1, "regressed")
    (site / "sitecustomize.py").unlink()
    assert "bit-identical" in repo.trnlab("reproduce", outcome["scale"]["run_id"]).output


def test_a_baseline_that_reads_todays_file_by_its_absolute_path_is_refused(repo):
    repo.write("step.txt", "2048")
    repo.edit("kern.py", "STEP = 2048", f"STEP = int(open({str(repo.folder / 'step.txt')!r}).read())")
    repo.commit()
    repo.slow("step.txt")
    outcome = repo.sim("--baseline", "HEAD~")
    assert (outcome.status, "in place of its own step.txt" in outcome.output) == (2, True)


def test_a_kernel_that_git_ignores_has_no_baseline_at_a_commit(repo):
    repo.move("kern.py", "local_kern.py")
    repo.edit("mine.py", "from kern", "from local_kern")
    repo.commit()
    repo.slow("local_kern.py")
    outcome = repo.sim("--baseline", "HEAD~")
    assert (outcome.status, "which git ignores" in outcome.output) == (2, True)


def untracked_tuning_file(repo):
    repo.edit(
        "kern.py", "STEP = 2048", "import os\nSTEP = int(open('tuning').read()) if os.path.exists('tuning') else 2048"
    )
    repo.commit()
    repo.write("tuning", "32")
    return lambda: repo.git("clean", "--force", "tuning")


def untracked_package(repo):
    repo.write("kern/__init__.py", KERN.replace("2048", "32"))
    return lambda: repo.git("clean", "--force", "-d", "kern/")


def edited_submodule(repo):
    inner = Repository.create(repo.folder.with_name("inner"))
    inner.commit({"step.py": "STEP = 2048"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "inner")
    repo.git("config", "diff.ignoreSubmodules", "all")
    repo.edit("kern.py", "STEP = 2048", "from inner.step import STEP  # 2048")
    repo.commit()
    repo.write("inner/step.py", "STEP = 32")
    return lambda: repo.git("submodule", "foreach", "git checkout .")


def edit_during_the_sweep(repo):
    swap = "import os, pathlib\nk = pathlib.Path('kern.py')\n"
    swap += "if os.path.exists('local'): k.write_text(k.read_text().replace('2048', '32'))\n"
    repo.edit("mine.py", "import trnlab\n", f"import trnlab\n{swap}")
    repo.commit()
    repo.write("local", "")
    return lambda: (repo.folder.joinpath("local").unlink(), repo.git("checkout", "kern.py"))


@pytest.mark.parametrize("arrange", [untracked_tuning_file, untracked_package, edited_submodule, edit_during_the_sweep])
def test_other_code_is_not_recorded_as_the_commits(repo, arrange):
    undo = arrange(repo)
    assert (repo.sim()["scale"]["metrics"]["estimated_latency_us"] > 50, repo.is_dirty()) == (True, True)
    undo()
    outcome = repo.sim()
    assert (outcome["scale"]["verdicts"][0]["outcome"], repo.is_dirty()) == ("no-baseline", False)


def test_files_that_no_case_reads_leave_a_run_clean(repo):
    repo.add({"notes.py": "", "tuning.json": "{}"})
    repo.sim()
    assert not repo.is_dirty()


def test_two_repositories_share_a_store_but_no_history(repo, tmp_path, monkeypatch):
    store = ("--tracking-uri", repo.folder / "mlruns")
    first = repo.sim(*store)["scale"]["run_id"]
    other = Checkout(tmp_path / "another")
    other.write("pyproject.toml", SETTINGS + "# another project")
    other.slow()
    monkeypatch.chdir(other.folder)
    assert other.sim(*store)["scale"]["verdicts"][0]["outcome"] == "no-baseline"
    other.sim(*store)
    assert "of 1 sweeps" in other.trnlab("prune", "--keep", 0, *store).output
    assert "kern.py" in repo.suite_files(first)

    repo.slow()
    repo.git("clone", "--depth=1", repo.folder.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    assert statuses(repo.sim(*store)) == (1, "regressed")
