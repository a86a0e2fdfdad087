"""Device loops."""

from tests.rules.pairs import example, full, hbm, nisa, nl, psum, tile


def nothing(index):
    pass


example("body-returns", lambda bad: nl.fori_loop(0, 1, lambda index: index if bad else None))
example("bound", lambda bad: nl.fori_loop(0, tile((1, 1), "int32") if bad else 2, nothing))
example("condition", lambda bad: nl.while_loop(tile((1, 1)) if bad else nisa.register_alloc(0), lambda r: r))
example("step", lambda bad: nl.fori_loop(0, 2, nothing, step=1 - bad))


@example("edge-across-loop")
def _(bad):
    handles = [nisa.memset(tile(), 0.0)]
    nl.fori_loop(0, 1, lambda _: handles.append(nisa.memset(tile(), 0.0)))
    nisa.memset(tile(), 0.0).depends_on(handles[bad], kind=nisa.dependency.runtime)  # fault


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


def in_line(bad):
    for index in nl.dynamic_range(2) if bad else range(2):  # fault
        nothing(index)


example("dynamic-loop-form", in_line)
example("dynamic-loop-form", in_line, nki="0.6", lenient=True)


def scalar(value):
    return nisa.scalar_load(full(value, (1, 1), "int32"))


def product(dst=None):
    dst = psum() if dst is None else dst
    nisa.nc_matmul(dst, tile(), tile(), accumulate=False)
    return dst


def rest():
    pass


def inner_loop(index):
    nl.fori_loop(0, 2, nothing)  # fault


example("branch-condition", lambda bad: nl.if_else(tile((1, 1), "int32") if bad else scalar(1), rest), nki="0.8")
example("unroll-bound", lambda bad: nl.fori_loop(0, scalar(2) if bad else 2, nothing, unroll=True), nki="0.8")
example("nested-device-loops", lambda bad: nl.fori_loop(0, 1 + bad, inner_loop), target="trn1", line=inner_loop)


@example("body-traced-once")
def _(bad):
    gains, total = [2.0, 3.0], tile()

    def body(index):
        nisa.tensor_scalar(total, total, nl.multiply, gains.pop() if bad else gains[1])  # fault

    nl.fori_loop(0, 2, body)


@example("index-arithmetic", nki="0.6")
def _(bad):
    def body(index):
        nothing(index * 2 if bad else index)  # fault

    nl.fori_loop(0, 2, body)


@example("psum-outside-loop")
def _(bad):
    outer = psum()

    def body(index):
        nisa.nc_matmul(outer if bad else psum(), tile(), tile())  # fault

    nl.fori_loop(0, 2, body)


@example("psum-outside-loop", nki="0.8", lenient=True)
def _(bad):
    outer = psum()

    def branch():
        nisa.nc_matmul(outer if bad else psum(), tile(), tile())  # fault

    nl.if_else(scalar(1), branch)


@example("psum-across-loop")
def _(bad):
    result = product() if bad else nl.copy(product())
    nl.fori_loop(0, 2, nothing)
    nl.copy(result)  # fault


@example("psum-across-loop", lenient=True)
def _(bad):
    result = product() if bad else nl.copy(product())

    def body(index):
        nl.copy(result)  # fault

    nl.fori_loop(0, 2, body)


@example("loops-differ", lnc=2)
def _(bad):
    nl.fori_loop(0, 1 + bad * nl.program_id(0), nothing)  # fault


@example("loops-differ", lnc=2, nki="0.8", lenient=True)
def _(bad):
    nl.if_else(scalar(1) if nl.program_id(0) and bad else 1, rest)  # fault


@example("trip-counts-differ", lnc=2, nki="0.8", lenient=True)
def _(bad):
    nl.if_else(scalar(nl.program_id(0) * bad), rest)  # fault
