import contextlib
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.backends.neuron.running import KERNELS, toolkit_of
from tests.cli.project import PASSING, is_running, wait_until
from tests.execution import ray_nodes
from trnlab.backends.neuron.backend import Neuron
from trnlab.cases.task import Task
from trnlab.execution import shipment
from trnlab.execution.runner import Runner
from trnlab.execution.workplace import Workplace

pytest.importorskip("ray")

SUITE = """
from pathlib import Path

MARKS = Path({marks!r})

@trnlab.sweep(n=[1, 2])
def waits(rng, n):
    if MARKS.exists():
        (MARKS / str(os.getpid())).write_text(__file__ + "\\n" + trnlab.__file__)
    while MARKS.exists():
        time.sleep(0.1)
    return doubling(rng, budget_us=0.001, space={{"factor": [3.0, 2.0]}})

@trnlab.sweep()
def wrong(rng):
    return doubling(rng, reference=lambda x: x)

@trnlab.sweep()
def crashes(rng):
    os.abort()
"""


def comparable(results):
    """Everything but what the gate and the store add."""
    return sorted(({**result, "run_id": "", "verdicts": []} for result in results), key=lambda result: result["case"])


def test_results_equal_a_local_run_although_a_node_is_killed_and_sigterm_ends_the_workers(project, tmp_path):
    marks = tmp_path / "marks"
    project.suite(SUITE.format(marks=str(marks)) + PASSING)
    local = project.simulate()
    assert len(local.results) == 6

    marks.mkdir()
    with ray_nodes.cluster(2, client=True) as nodes:
        arguments = ["simulate", "--suite", "mine.py", "--lnc", 1, "--results", "results.jsonl", "--ray", nodes.address]
        with project.start(*arguments, env=nodes.environment) as process:
            try:
                victim = psutil.Process(nodes.raylets[1])
                (mark,) = wait_until(
                    lambda: [m for child in victim.children(recursive=True) if (m := marks / str(child.pid)).exists()],
                    seconds=200,
                )
                shipped = wait_until(mark.read_text).split("\n")
                ray_nodes.kill_tree(victim.pid)
                marks.rename(tmp_path / "released")
                output, _ = process.communicate(timeout=200)
            finally:
                process.kill()
        assert process.returncode == 1, output
        assert comparable(project.results()) == comparable(local.results)
        assert all("working_dir_files" in Path(path).parts for path in shipped), "the nodes ran shipped copies"

        with project.start("tune", *arguments[1:], "-k", "n=1", "--no-track", env=nodes.environment) as process:
            output, _ = process.communicate(timeout=200)
        assert [(line["settings"]["factor"], line["best"]) for line in project.results()] == [(2, True), (3, False)], (
            output
        )

        marks.mkdir()
        with project.start(*arguments[:-1], nodes.client_address, env=nodes.environment) as process:
            try:
                worker = psutil.Process(int(wait_until(lambda: list(marks.iterdir()), seconds=200)[0].name))
                process.terminate()
                output, _ = process.communicate(timeout=60)
            finally:
                process.kill()
        assert (process.returncode, "The sweep is incomplete" in output) == (143, True), output
        wait_until(lambda: not is_running(worker), seconds=30)

        shutil.rmtree(marks)
        marks.mkdir()
        # Ray knows `uv run` by the command line of a parent process.
        project.write("run", '"$@"; exit $?')
        as_uv = ["uv", "run", sys.executable, "-m", "trnlab", *map(str, arguments)]
        options = {"executable": "/bin/sh", "env": nodes.environment}
        with subprocess.Popen(as_uv, cwd=project.folder, stderr=subprocess.PIPE, text=True, **options) as process:
            try:
                wait_until(lambda: list(marks.iterdir()) or process.poll() is not None, seconds=200)
                ray_nodes.kill_tree(nodes.raylets[0])
                _, output = process.communicate(timeout=200)
            finally:
                ray_nodes.kill_tree(process.pid)
        assert (process.returncode, "this machine's own Ray node is lost" in output) == (3, True), output


def test_each_task_gets_the_core_that_ray_granted_it_although_the_worker_is_reused(sdk, tmp_path, monkeypatch):
    monkeypatch.setattr(shipment, "_PACKAGES", tmp_path)
    backend, runner = Neuron(toolkit_of(sdk), 120), Runner(Workplace(tmp_path, tmp_path), 120)
    monkeypatch.setattr(shipment, "_runner", lambda *_: runner)
    with contextlib.closing(runner):
        for granted, lnc in ("1", 2), ("3", 1):  # Ray counts a trn2's cores at LNC 2
            monkeypatch.setenv("NEURON_RT_VISIBLE_CORES", granted)
            task = Task(
                source=str(KERNELS),
                suite=KERNELS.stem,
                case="device_kernels/plain",
                params={},
                lnc=lnc,
                target="trn2",
                seed=0,
            )
            shipment.run_shipped(backend, shipment.Shipped(task, False, ".", (), 120))
    assert [event["core"] for event in sdk.events("load")] == [1, 6]


def test_a_cluster_that_does_not_answer_is_named_at_once(project):
    project.suite()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcome = project.simulate("--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert outcome.status == 3
    assert "no Ray cluster answers" in outcome.output
