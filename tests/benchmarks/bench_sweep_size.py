"""Memory and time of `trnlab simulate` against the number of cases, with tracking, gate and reports."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.cli.project import Project

SUITE = """
@trnlab.sweep(number=range({cases}))
def tiny(rng, number):
    return doubling(rng)
"""


def measure(cases):
    """CPU seconds of all processes, and the peak resident megabytes of the command and of its largest worker."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as reader:
        project = Project(folder)
        project.suite(SUITE.format(cases=cases))
        before, command_peak, worker_peak = children_cpu(), 0, 0
        with project.start("simulate", "--suite", "mine.py", "--lnc", 1) as process:
            output, watched = reader.submit(process.stdout.read), psutil.Process(process.pid)
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    command_peak = max(command_peak, watched.memory_info().rss)
                    worker_peak = max([worker_peak, *(child.memory_info().rss for child in watched.children())])
                time.sleep(0.2)
            if process.returncode:
                raise SystemExit(output.result())
    return children_cpu() - before, command_peak / 1e6, worker_peak / 1e6


def children_cpu():
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[500, 5000])
    print("cases  CPU s  ms per case  command MB  worker MB")
    for cases in parser.parse_args(argv).cases:
        cpu, command, worker = measure(cases)
        print(f"{cases:5}  {cpu:5.0f}  {1000 * cpu / cases:11.0f}  {command:10.0f}  {worker:9.0f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
