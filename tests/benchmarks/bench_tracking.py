"""What tracking and gating cost beside the bare MLflow calls, and how a long sweep grows in time and memory."""

import argparse
import contextlib
import shutil
import sqlite3
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median

import psutil

from tests.tracking.stores import new_store, result
from trnlab import settings
from trnlab.gate import Gate
from trnlab.sweeps.overview import publish
from trnlab.timing import LineCost
from trnlab.tracking import Provenance, Store, embedded

CASES = 100
EARLIER = 200
ROUNDS = 3
LIMITS = {1: 1.3, EARLIER: 2.0}
"""The most that a case may cost, in bare calls, by the number of earlier sweeps."""


def results(count, timeline):
    """Results of the usual size: 20 metrics, a profile of 40 lines and a 100 kB artifact."""
    profile = [LineCost("k.py", n, "k", f"nisa.op(a{n}, b)", "op", "vector", 64, 2.5, 4096) for n in range(40)]
    metrics = {"estimated_latency_us": 100.0, "max_abs_err": 1e-3} | {f"metric_{n}": n / 3 for n in range(18)}
    for n in range(count):
        params = {"rows": n, "columns": 512, "dtype": "float32"}
        files = {"timeline.png": timeline}
        yield result(f"suite/f[rows={n}]", params=params, metrics=metrics, profile=profile, artifacts=files)


def sweep(uri, cases):
    """All that a command does with the store, from opening it to the regressions' states and the front page."""
    provenance = Provenance.collect(backend="sim", seed=0, options={})
    with (store := Store(uri)).start_sweep(provenance) as recorder:
        gate = Gate(recorder.current, recorder.history())
        for each in cases:
            recorder.log(gate.judge(each))
        recorder.finish()
    publish(store, settings.load(), print)


def bare(connection):
    """The four client calls that write the very tags, parameters, metrics and files of one of our case runs."""
    from mlflow.entities import Metric, Param, RunTag

    client, model = connection.client, next(connection.cases(limit=1))
    experiment = client.create_experiment(
        name := uuid.uuid4().hex, embedded.artifact_location(connection.database, name)
    )
    for _ in range(CASES):
        run_id = client.create_run(experiment).info.run_id
        client.log_batch(
            run_id,
            [Metric(key, value, 0, 0) for key, value in model.data.metrics.items()],
            [Param(*item) for item in model.data.params.items()],
            [RunTag(*item) for item in model.data.tags.items()],
        )
        client.log_artifacts(run_id, embedded.local_folder(model.info.artifact_uri))
        client.set_terminated(run_id)


def clone_sweeps(connection, copies):
    """Copy the newest sweep's rows, with those of its cases, in SQL: logging them would take a quarter of an hour."""
    run = next(connection.sweeps(limit=1))
    old, folder = run.info.run_id, embedded.local_folder(run.info.artifact_uri)
    with contextlib.closing(sqlite3.connect(connection.database)) as database, database:
        database.execute(
            "CREATE TEMP TABLE ids AS SELECT run_uuid FROM tags WHERE value = ? UNION SELECT ?", (old, old)
        )
        for table in ("runs", "tags", "params", "metrics", "latest_metrics"):
            columns = [name for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
            renamed = "replace({}, :old, :prefix || substr(:old, 5))"
            special = {"run_uuid": ":prefix || substr(run_uuid, 5)", "artifact_uri": renamed.format("artifact_uri")}
            special |= {"value": renamed.format("value")} if table == "tags" else {}
            values = ", ".join(special.get(column, f'"{column}"') for column in columns)
            statement = f"INSERT OR IGNORE INTO {table} SELECT {values} FROM {table} WHERE run_uuid IN ids"
            database.executemany(statement, ({"old": old, "prefix": f"{n:04x}"} for n in range(copies)))
    for n in range(copies):
        shutil.copytree(folder, str(folder).replace(old, f"{n:04x}{old[4:]}"), dirs_exist_ok=True)


def timed(function, *arguments):
    cpu, wall = time.process_time(), time.perf_counter()
    function(*arguments)
    return (time.process_time() - cpu) / CASES * 1000, (time.perf_counter() - wall) / CASES * 1000


def cost(folder, timeline):
    """Whether both limits hold, in CPU time: wall time is given too, but it swings with the disk and the load."""
    uri = new_store(folder)
    connection = Store(uri).connection
    sweep(uri, results(CASES, timeline))
    met = True
    for earlier, limit in LIMITS.items():
        if missing := max(0, earlier - len(list(connection.sweeps()))):
            clone_sweeps(connection, missing)
        rounds = [(*timed(sweep, uri, results(CASES, timeline)), *timed(bare, connection)) for _ in range(ROUNDS)]
        cpu, wall, bare_cpu, bare_wall = map(median, zip(*rounds, strict=True))
        print(
            f"{earlier:>3} earlier sweeps: {cpu:.1f} ms of CPU a case, bare {bare_cpu:.1f} ms: "
            f"{cpu / bare_cpu:.2f} times (limit {limit}); in wall time {wall / bare_wall:.2f} times",
            flush=True,
        )
        met &= cpu <= limit * bare_cpu
    return met


def growth(folder, timeline, count):
    """One long sweep. Each fifth is waited for, so that its uploads are counted with it."""
    store = Store(new_store(folder))
    with store.start_sweep(Provenance.collect(backend="sim", seed=0, options={})) as recorder:
        gate, fifth, before = Gate(recorder.current, recorder.history()), count // 5, time.process_time()
        for done, each in enumerate(results(count, timeline), 1):
            recorder.log(gate.judge(each))
            if done % fifth == 0:
                while len(list(folder.glob("mlruns/mlartifacts/trnlab-cases/*"))) < done and not recorder.outage:
                    time.sleep(1)
                spent, before = time.process_time() - before, time.process_time()
                memory = psutil.Process().memory_info().rss / 1e6
                print(f"{done:>6,} cases: {1000 * spent / fifth:.1f} ms of CPU a case, {memory:.0f} MB", flush=True)
        recorder.finish()
    print(f"  finished: {time.process_time() - before:.1f} s more, {psutil.Process().memory_info().rss / 1e6:.0f} MB")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", type=int, default=5000, metavar="CASES", help="the long sweep's size; 0 skips it")
    count = parser.parse_known_args(argv)[0].long
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        folder = Path(name)
        timeline = folder / "timeline.png"
        timeline.write_bytes(bytes(100_000))
        met = cost(folder / "cost", timeline)
        if count:
            growth(folder / "growth", timeline, count)
    print("Both limits are met." if met else "Missed a limit.")
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
