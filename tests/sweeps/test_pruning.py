"""`prune` and `--trim-store` delete only what trnlab wrote, and nothing that is in use."""

from contextlib import chdir
from functools import partial
from pathlib import Path

from tests.tracking.stores import record, result
from trnlab import settings, vcs
from trnlab.gate import Acceptance, Gate
from trnlab.sweeps import stored
from trnlab.tracking import Store, acceptance, trimming


def sweep(repo, latency):
    Path("local.neff").write_bytes(b"\0neff")
    checkout = vcs.describe(repo.folder)
    facts = {name: getattr(checkout, name) for name in ("commit", "branch", "commit_time")}
    return record(Store(), [result(latency=latency, artifacts={"1-k/kernel.neff": Path("local.neff")})], **facts)[0]


def names(run_id):
    connection = Store().connection
    runs = [connection.client.get_run(run_id), *connection.cases(f"tags.sweep_id = '{run_id}'")]
    return {path.name for run in runs for path in Path("mlruns").glob(f"mlartifacts/*/{run.info.run_id}/**/*.*")}


def test_baselines_stay_whole_and_users_files_stay_everywhere(repo):
    superseded = sweep(repo, 120)
    repo.commit()
    lowest = sweep(repo, 100)
    repo.commit()
    latest = sweep(repo, 101)
    repo.git("switch", "--create", "feature")
    repo.commit()
    on_branch = [sweep(repo, 100) for _ in range(3)]

    repo.add({"my-notes.md": "mine", "mlruns/cache/mine/keep.txt": "mine"})
    connection = Store().connection
    (case,) = connection.cases(f"tags.sweep_id = '{superseded}'")
    for run_id, folder in [(superseded, None), (superseded, "wheel"), (case.info.run_id, "1-k")]:
        connection.client.log_artifact(run_id, "my-notes.md", folder)

    assert "of 3 sweeps; the newest 1 and 2 in use as a baseline stay whole" in repo.trnlab("prune", "--keep", 1).output
    whole = [
        {"token.whl", "kernel.neff", "report.html"} & names(run) for run in (superseded, lowest, latest, *on_branch)
    ]
    assert list(map(len, whole)) == [0, 3, 3, 0, 0, 3]
    assert len(list(Path("mlruns").rglob("my-notes.md"))) == 3
    assert Path("mlruns/cache/mine/keep.txt").exists()


def trim(keep, store=None):
    """The sweeps that are left."""
    connection = (store or Store()).connection
    trimming.trim(connection, partial(stored.needed_in_cache, settings.load()), keep={keep})
    return {run.info.run_id for run in connection.sweeps()}


def test_a_clone_that_is_behind_spares_the_baselines_that_it_does_not_know(repo):
    known = sweep(repo, 120)
    repo.git("clone", ".", "../behind")
    later = []
    for latency in (110, 100, 101):
        repo.commit(str(latency))
        later.append(sweep(repo, latency))
    uri = Store().connection.uri
    with chdir("../behind"):
        assert "of 1 sweeps; 3 in use" in repo.trnlab("prune", "--keep", 0, "--tracking-uri", uri).output
        assert trim(known, Store(uri)) == {known, *later[1:]}


def test_a_remote_branch_keeps_its_baseline_whole(repo):
    forked = sweep(repo, 120)
    repo.git("update-ref", "refs/remotes/origin/work", "HEAD")
    repo.commit()
    sweep(repo, 100)
    repo.trnlab("prune", "--keep", 0)
    assert "token.whl" in names(forked)
    repo.git("update-ref", "-d", "refs/remotes/origin/work")
    repo.trnlab("prune", "--keep", 0)
    assert "token.whl" not in names(forked)


def test_trimming_spares_a_users_file_and_an_acceptance_until_the_baseline_holds_it(repo, monkeypatch):
    monkeypatch.setattr("tests.tracking.stores.Gate", lambda *sweeps: Gate(*sweeps, vcs.lineage(repo.folder)))
    annotated = sweep(repo, 130)
    (case,) = Store().connection.cases()
    Store().connection.client.log_artifact(case.info.run_id, repo.write("local-notes.md", "mine"), "1-k")
    for latency in (120, 100):
        repo.commit(str(latency))
        level = sweep(repo, latency)
    repo.git("switch", "--create", "narrow")
    repo.commit()
    accepted = sweep(repo, 140)
    acceptance.accept(Store().connection, accepted, Acceptance("Ada", "wider"))
    repo.git("switch", "main")
    repo.git("branch", "-D", "narrow")
    assert trim(level) == {annotated, level, accepted}
    repo.commit("Squashed")
    landed = sweep(repo, 140)
    assert trim(landed) == {annotated, landed}
