import argparse
from pathlib import Path

import nox

from sessions.common import ROOT, install_for_development

BENCHMARKS = {path.stem.removeprefix("bench_"): path for path in sorted(ROOT.glob("tests/benchmarks/bench_*.py"))}


@nox.session
def bench(session: nox.Session) -> None:
    """Benchmark the lab itself: nox -s bench -- [NAME ...] [--data DIR] [--repositories DIR]."""
    parser = argparse.ArgumentParser(prog="nox -s bench --")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder that holds outside measurements")
    parser.add_argument("--repositories", type=Path, help="the folder that holds clones of outside kernels")
    given = parser.parse_args(session.posargs)
    if unknown := set(given.names) - set(BENCHMARKS):
        session.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")
    install_for_development(session, "test")
    folders = {"--data": given.data, "--repositories": given.repositories}
    for name in given.names or BENCHMARKS:
        source = BENCHMARKS[name].read_text(encoding="utf-8")
        arguments = [
            f"{option}={session.invoked_from / folder}"
            for option, folder in folders.items()
            if folder and f'"{option}"' in source
        ]
        session.run("python", "-m", f"tests.benchmarks.bench_{name}", *arguments, env={"OMP_NUM_THREADS": "1"})
