"""Long random histories against the model of what must regress: on the gate alone, and through the whole command."""

import argparse
import contextlib
import io
import os
import shutil
import time
from collections import Counter

import trnlab
from tests.gate.histories import Histories, Swept
from tests.gate.test_histories import OnTheGate, play
from tests.tracking.stores import new_store
from trnlab.sweeps.accepting import accept

KERNEL = """\
import nki
import nki.isa as nisa
import nki.language as nl
from set_copies import COPIES
from set_extra import EXTRA
from set_loads import LOADS
from set_wrong import WRONG


@nki.jit
def triple(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t = nl.ndarray(x.shape, x.dtype, buffer=nl.sbuf)
    step, width = x.shape[1] // LOADS, 8 + 430 * EXTRA
    for i in range(0, x.shape[1], step):
        nisa.dma_copy(dst=t[:, i : i + step], src=x[:, i : i + step])
    nisa.tensor_scalar(dst=t, data=t, op0=nl.multiply, operand0=3.0 + WRONG)
    nisa.tensor_scalar(dst=t[:, :width], data=t[:, :width], op0=nl.multiply, operand0=1.0)
    for _ in range(COPIES):
        nisa.tensor_copy(dst=t, src=t)
    nisa.dma_copy(dst=out, src=t)
    return out
"""
SUITE = """\
import trnlab
from kern import triple
from set_name import NAME


def case(rng):
    return trnlab.Case(kernel=triple, args=(rng.random((128, 2048), "float32"),), reference=lambda x: x * 3)


case.__name__ = f"f{NAME}"
trnlab.sweep()(case)
"""
SEEN = Counter()


class Counted:
    def _judge(self, *arguments):
        outcome = super()._judge(*arguments)
        SEEN.update({"sweeps": 1, "regressed": outcome.is_regression, "not compared": not outcome.compared})
        return outcome


class Gate(Counted, OnTheGate):
    pass


class Command(Counted, Histories):
    FILES = {"kern.py": KERNEL, "mine.py": SUITE, "pyproject.toml": '[tool.trnlab]\nsuites = ["mine.py"]\n'}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        os.chdir(self.repo.root)
        self.lose_store()

    def teardown(self):
        os.chdir("/")
        super().teardown()

    def cost(self, line, level):
        """Roughly, and erring low, so that the model demands nothing that the estimate does not show."""
        return {"base": 18, "loads": 0.4, "copies": 1.3, "extra": 0.2}[line] * level

    def run_sweep(self, seed, baseline):
        with contextlib.redirect_stdout(io.StringIO()):
            self.outcome = trnlab.simulate(lnc=1, jobs=1, seed=seed, baseline=baseline)
        (result,) = self.outcome.results
        compared, inherited = "0 not compared" in self.outcome.headline, any(v.open_pct for v in result.verdicts)
        return Swept(self.outcome.exit_status, compared, result.status == "regressed", inherited)

    def accept_last(self):
        accept(self.outcome.run_id, reason="meant", by="Ada", keywords=(), token=None, tracking_uri=None)

    def lose_store(self):
        shutil.rmtree(self.repo.root / "mlruns", ignore_errors=True)
        new_store(self.repo.root)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--gate", type=int, default=400, help="histories of 50 moves on the gate alone")
    parser.add_argument("--command", type=int, default=12, help="histories of 30 moves through the command")
    given = parser.parse_args()
    os.environ["TRNLAB_WHEEL"] = __file__  # saves packing a real one
    for machine, histories, moves in ((Gate, given.gate, 50), (Command, given.command, 30)):
        SEEN.clear()
        start = time.perf_counter()
        if histories:
            play(machine, histories, moves)
            seconds = time.perf_counter() - start
            print(f"{machine.__name__}: {histories} histories, {dict(SEEN)}, no violation, {seconds:.0f} s")


if __name__ == "__main__":
    main()
