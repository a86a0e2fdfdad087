"""Device loops."""

from tests.rules.pairs import example, hbm, nisa, nl, tile


def nothing(index):
    pass


example("body-returns", lambda bad: nl.fori_loop(0, 1, lambda index: index if bad else None))
example("bound", lambda bad: nl.fori_loop(0, tile((1, 1), "int32") if bad else 2, nothing))
example("condition", lambda bad: nl.while_loop(tile((1, 1)) if bad else nisa.register_alloc(0), nothing))
example("step", lambda bad: nl.fori_loop(0, 2, nothing, step=1 - bad))


@example("edge-across-loop")
def _(bad):
    handles = [nisa.memset(tile(), 0.0)]
    nl.fori_loop(0, 1, lambda _: handles.append(nisa.memset(tile(), 0.0)))
    nisa.memset(tile(), 0.0).depends_on(handles[bad])  # fault


@example("index-is-read-only")
def _(bad):
    def body(index):
        nisa.register_move(index if bad else nisa.register_alloc(), 0)  # fault

    nl.fori_loop(0, 2, body)


@example("loop-in-no-reorder")
def _(bad):
    with nl.no_reorder():
        if bad:
            nl.fori_loop(0, 2, nothing)  # fault


@example("static-dma-in-loop")
def _(bad):
    def body(index):
        nisa.dma_copy(tile(), hbm(), dge_mode=nisa.dge_mode.none if bad else nisa.dge_mode.swdge)  # fault

    nl.fori_loop(0, 2, body)


@example("tile-escapes-loop")
def _(bad):
    tiles = [tile()]
    nl.fori_loop(0, 1, lambda _: tiles.append(tile()))
    nl.copy(tiles[bad])  # fault


@example("dynamic-loop-form", nki="0.6")
def _(bad):
    for index in nl.dynamic_range(2) if bad else range(2):  # fault
        nothing(index)
