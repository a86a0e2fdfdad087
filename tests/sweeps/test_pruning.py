"""`prune` deletes only what trnlab wrote, and nothing that is in use."""

from pathlib import Path

from tests.tracking.stores import record, result
from trnlab import vcs
from trnlab.tracking import Store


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
