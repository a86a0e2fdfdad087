"""The two cores of LNC 2."""

import numpy as np

from tests.rules.pairs import example, full, indices, nisa, nl, output, rows, stored, tile

BOTH = (0, 1)


def half(core):
    return nl.ds(32 * core, 32)


def swapped(x, barrier_on):
    me, board, out = nl.program_id(0), output(), output()
    nl.store(board[half(me)], nl.load(x[half(me)]))
    if barrier_on:
        nisa.core_barrier(board if barrier_on == "board" else out, BOTH)
    return board[half(1 - me)], out[half(me)], out


@example("unordered-read", lnc=2)
def _(x, bad):
    theirs, mine, out = swapped(x, None if bad else "board")
    nisa.dma_copy(mine, theirs)  # fault
    return out


@example("barrier-on-another-tensor", lnc=2)
def _(x, bad):
    theirs, mine, out = swapped(x, "out" if bad else "board")
    nisa.dma_copy(mine, theirs)  # fault
    return out


@example("unordered-writes", lnc=2)
def _(x, bad):
    me, out = nl.program_id(0), output((32 if bad else 64, 64))
    nisa.dma_copy(out[half(0 if bad else me)], x[half(me)])  # fault
    return out


@example("update-on-both-cores", lnc=2)
def _(x, bad):
    part = x if bad else x[half(nl.program_id(0))]
    nl.store(part, nl.add(nl.load(part), 1.0))  # fault
    return x


@example("discarded-read", lnc=2)
def _(x, bad):
    if nl.program_id(0):
        nisa.dma_copy(rows(x, indices(0)), tile((1, 64)))
    else:
        nl.load(x[half(1 - bad)])  # fault


@example("shared-dump-row", lnc=2)
def _(x, bad):
    me = nl.program_id(0)
    chosen = [indices(core, 63, 63) if bad else indices(core, 4 + core, 8 + core) for core in BOTH][me]
    nisa.dma_copy(rows(x, chosen), x[16 + me : 19 + me])  # fault
    return x


@example("trip-counts-differ", lnc=2)
def _(bad):
    nl.fori_loop(0, 2 + bad * nl.program_id(0), lambda _: None)  # fault


@example("unmatched-wait", lnc=2)
def _(x, bad):
    if not (bad * nl.program_id(0)):
        nisa.core_barrier(x, BOTH)  # fault


@example("no-program-id", lnc=2)
def _(bad):
    return None if bad else nl.program_id(0)


@example("same-store-on-both-cores", lnc=2)
def _(x, bad):
    me, out = nl.program_id(0), output()
    part = slice(None) if bad else half(me)
    nisa.dma_copy(out[part], x[part])  # fault
    return out


@example("barrier-cores", lnc=2)
def _(x, bad):
    nl.program_id(0)
    nisa.core_barrier(x, (0, 1 + bad))  # fault


@example("barrier-space", lnc=2)
def _(x, bad):
    nl.program_id(0)
    nisa.core_barrier(tile() if bad else x, BOTH)  # fault


@example("lone-barrier")
def _(x, bad):
    if bad:
        nisa.core_barrier(x, (0,))  # fault
    return stored(x)


@example("rank", lnc=2)
def _(bad):
    other = 1 - nl.program_id(0)
    nisa.sendrecv(tile(), tile(), other + 2 * bad, other, 0)  # fault


@example("barrier-on-another-tensor", lnc=2, lenient=True)
def _(x, bad):
    nl.load(swapped(x, "out" if bad else "board")[0])  # fault


for row in (5, 63):  # the last row is no different, if a core sends it one real row

    @example("unordered-writes", lnc=2)
    def _(x, bad, row=row):
        me = nl.program_id(0)
        chosen = (indices(1, 2, row, row), indices(row if bad else 4, 6, 7, 8))[me]
        nisa.dma_copy(rows(x, chosen), full(me, (4, 64)))  # fault
        return x


@example("constant-differs", lnc=2)
def _(bad):
    nl.shared_constant(np.full((4, 4), bad * nl.program_id(0), np.int32))  # fault


@example("exchange-at-lnc-1")
def _(bad):
    nisa.sendrecv(tile(), tile(), 0, 0, 0) if bad else nisa.tensor_copy(tile(), tile())  # fault
