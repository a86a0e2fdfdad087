"""The CPU time of a profile, against that of the estimate alone, on traces of up to 200,000 instructions."""

import time

import numpy as np

from tests.profiling.twins import evict, load, nisa, nki, nl, output, tile
from trnlab import sim
from trnlab.cases.result import Result, Status
from trnlab.profiling import profile
from trnlab.profiling.series import Part, Series
from trnlab.report.profile.cases import CaseProfile
from trnlab.report.profile.page import render
from trnlab.timing import estimate


@nki.jit
def matmul(a, b):
    """With no reuse, so that many rules apply."""
    out = output((a.shape[1], b.shape[1]))
    for m in range(0, a.shape[1], 128):
        for n in range(0, b.shape[1], 512):
            total = tile((128, 512), buffer=nl.psum)
            for k in range(0, a.shape[0], 128):
                nisa.nc_matmul(total, load(a[k : k + 128, m : m + 128]), load(b[k : k + 128, n : n + 512]))
            nisa.dma_copy(dst=out[m : m + 128, n : n + 512], src=evict(total))
    return out


def timed(function, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        value = function()
        times.append(time.process_time() - start)
    return min(times), value


def report(name, kernel, shapes, lnc, repeats):
    trace = sim.run(kernel, [np.zeros(shape, np.float32) for shape in shapes], lnc=lnc, arithmetic=False).trace
    estimate_s, _ = timed(lambda: estimate(trace), repeats)
    plain_s, _ = timed(lambda: profile(trace, advice=False), repeats)
    advice_s, found = timed(lambda: profile(trace, lnc=2))
    result = Result(suite="", case=name, params={}, lnc=lnc, backend="sim", status=Status.PASSED)
    page_s, page = timed(lambda: render([CaseProfile(result, Series([Part(found, 1)]))]))
    print(
        f"{name}, {len(trace.instructions):,} instructions: the estimate takes {estimate_s:.2f} s, the profile "
        f"{plain_s / estimate_s:.2f} times that (the target is 2), and with advice {advice_s:.1f} s. "
        f"Its page takes {page_s:.1f} s and {len(page) / 1e6:.1f} MB."
    )
    print(f"  tips: {', '.join(tip.rule for tip in found.advice)}; not tried: {', '.join(found.untried)}")
    return page


def main():
    sim.install()
    from trnlab_kernels.attention import sd_attention

    report("attention", sd_attention, [(1, 128, 8192), (1, 128, 8192), (1, 8192, 128)], lnc=2, repeats=3)
    report("matmul", matmul, [(1024, 2048), (1024, 4096)], lnc=1, repeats=3)
    return report("matmul", matmul, [(8192, 8192), (8192, 8192)], lnc=1, repeats=2)


if __name__ == "__main__":
    main()
