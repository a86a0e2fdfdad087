"""The speed-up of two workers over one on long cases, locally and on two Ray nodes. It needs two idle cores."""

import argparse
import importlib.util
import sys
import tempfile
import time

from tests.cli.project import Project
from tests.execution import ray_nodes

SUITE = """
def many_launches(x):
    for _ in range({launches}):
        out = scale(x)
    return out

@trnlab.sweep(number=range({cases}))
def long(rng, number):
    return doubling(rng, 4096, 4096, kernel=many_launches)
"""


def seconds(project, *arguments, env=None):
    """The whole command, start-up and tracking included."""
    start = time.perf_counter()
    command = ["simulate", "--suite", "mine.py", "--lnc", 1, *arguments]
    with project.start(*command, env=env) as process:
        output, _ = process.communicate()
    if process.returncode:
        raise SystemExit(output)
    return time.perf_counter() - start


def on_ray(project, count):
    with ray_nodes.cluster(count) as nodes:
        return seconds(project, "--ray", nodes.address, env=nodes.environment)


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8)
    parser.add_argument("--launches", type=int, default=64, help="per case")
    given = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        project.suite(SUITE.format(cases=given.cases, launches=given.launches))
        ways = {"local": lambda count: seconds(project, "--jobs", count)}
        if importlib.util.find_spec("ray"):
            ways["Ray"] = lambda count: on_ray(project, count)
        else:
            print("Ray: skipped, since it is not installed")
        for name, measure in ways.items():
            one, two = measure(1), measure(2)
            print(
                f"{name}: {given.cases} cases take {one:.0f} s on one worker and {two:.0f} s on two: {one / two:.2f}x"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
