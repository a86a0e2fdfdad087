"""Times of collectives that others measured on devices, and the estimate of each.

Sources: `nki-cpp/tensor-parallel.md` in EngineSmith (trn2),
and `ubenchX/trn3_core_membw/p2p/P2P.md` in InferenceX (trn3).
"""

from typing import NamedTuple

from tests.sim.collectives.staging import buffer, everyone, ncc, nl
from trnlab import sim

KB, MB = 1 << 10, 1 << 20


class Point(NamedTuple):
    target: str
    op: str
    memory: str
    ranks: int
    nbytes: int
    measured_us: float
    """The middle, where a range is given."""


SET_FROM = [
    *(Point("trn2", "all_reduce", "hbm", ranks, 16 * KB, us) for ranks, us in ((2, 9.8), (4, 11.3), (8, 13.4))),
    *(Point("trn2", "all_reduce", "sbuf", ranks, 16 * KB, us) for ranks, us in ((2, 11.6), (4, 14.9), (8, 22.3))),
    *(Point("trn2", "all_reduce", "hbm", n, 16 * MB, 16 * MB / rate / 1e3) for n, rate in ((2, 48), (4, 125), (8, 62))),
    Point("trn2", "collective_permute", "hbm", 4, 16 * KB, 18),
    Point("trn3", "collective_permute", "hbm", 2, 512, 12.5),
    Point("trn3", "collective_permute", "hbm", 2, 8 * MB, 8 * MB / 58e3),
]
"""Those from which the cost tables' constants were set."""
PUBLISHED = [
    *SET_FROM,
    Point("trn2", "all_reduce", "hbm", 4, 2_900_000 // 512 * 512, 37),
    Point("trn2", "all_reduce", "hbm", 4, 45 * KB, 18.9),
    Point("trn2", "all_reduce", "sbuf", 4, 45 * KB, 20.8),
    Point("trn3", "all_gather", "hbm", 2, 512, 4.2),
    Point("trn3", "all_gather", "hbm", 2, MB, MB / 85e3),
]


def estimated_us(point):
    """The collective's own span. trn2 was measured at LNC 2, and trn3 at LNC 1."""
    lnc = 2 if point.target == "trn2" else 1
    space = nl.sbuf if point.memory == "sbuf" else nl.shared_hbm if lnc == 2 else nl.private_hbm

    def kernel():
        rows, columns, group = 128, point.nbytes // 512, everyone(point.ranks)
        src = buffer((rows, columns), space=space, name="src")
        dst = buffer((rows * (point.ranks if point.op == "all_gather" else 1), columns), space=space, name="dst")
        ring = [(rank, (rank + 1) % point.ranks) for rank in range(point.ranks)]
        rest = {"all_reduce": (group, nl.add), "all_gather": (group, 0), "collective_permute": (ring,)}[point.op]
        getattr(ncc, point.op)([src], [dst], *rest)

    launch = sim.run_ranks(kernel, [()] * point.ranks, lnc=lnc, target=point.target, arithmetic=False)[0]
    return max(span.duration_us for span in launch.estimate.timeline if span.engine == "collective")
