"""Each block against torch in float64, on the same bfloat16 inputs."""

import pytest

from trnlab import sim

torch = pytest.importorskip("torch")
functional = torch.nn.functional

from trnlab_kernels import ops  # noqa: E402

ROUNDING = 2.0**-8  # the most that one rounding to bfloat16 changes a value, as a share of it


def normal(*shape, scale=1.0):
    return (torch.randn(shape) * scale).bfloat16()


def linear(outputs, inputs):
    return normal(outputs, inputs, scale=inputs**-0.5), normal(outputs, scale=0.5)


def norm(hidden):
    return 1 + normal(hidden, scale=0.3), normal(hidden, scale=0.3)


def exact(*tensors):
    return [tensor.double() for tensor in tensors]


def assert_within(actual, expected, roundings):
    """Rounding errors on the way are independent and scale with a row's size; the last scales with the element."""
    row_size = expected.square().mean(dim=-1, keepdim=True).sqrt()
    allowed = ROUNDING * (expected.abs() + roundings * row_size) + 1e-5
    assert actual.shape == expected.shape
    assert ((actual.double() - expected).abs() / allowed).max() <= 1


ROWS = {"one-token": (1, 32), "ragged": (261, 96), "two-banks": (130, 768), "uneven-banks": (5, 1023)}


@pytest.mark.parametrize(("tokens", "hidden"), ROWS.values(), ids=ROWS)
def test_the_norms_round_only_once(launches, tokens, hidden):
    x, residual, parameters = normal(tokens, hidden) + 20, normal(tokens, hidden), norm(hidden)
    assert_within(
        ops.ln(x, *parameters, 1e-12), functional.layer_norm(x.double(), [hidden], *exact(*parameters), 1e-12), 0
    )
    expected = functional.layer_norm(x.double() + residual.double(), [hidden], *exact(*parameters), 0.5)
    assert_within(ops.res_ln(x, residual, *parameters, 0.5), expected, 0)
    assert [launch.name for launch in launches] == ["ln", "res_ln"]


def test_a_constant_row_gives_the_bias_and_nan_stays_in_its_row(launches):
    x, (weight, bias) = torch.zeros(4, 64).bfloat16(), norm(64)
    x[1, 0] = torch.nan
    assert torch.equal(ops.ln(x, weight, bias, 1e-12)[[0, 2, 3]], bias.expand(3, -1))


def test_a_row_whose_variance_overflows_is_nan_and_a_large_one_is_not(launches):
    x, parameters = normal(3, 64), norm(64)
    huge = x * torch.tensor([[1], [1e20], [1e18]]).bfloat16()
    (up, _), (down, _), zeros = linear(64, 64), linear(64, 64), torch.zeros(64)
    for out in (ops.ln(huge, *parameters), ops.res_ln(0 * x, huge, *parameters)):
        assert out[1].isnan().all()
        assert_within(out[::2], functional.layer_norm(huge[::2].double(), [64], *exact(*parameters)), 0)
    x[1] *= 1e10  # so it overflows only inside the block
    for out in (
        ops.mlp_ln(x, up * 1e5, zeros, down * 1e5, zeros, *parameters),
        ops.gated_mlp_ln(x, up, up, down, zeros, *parameters),
    ):
        assert out[1].isnan().all()
        assert out[::2].isfinite().all()


MLPS = {
    "one-token": (1, 32, 37),
    "several-blocks": (1100, 96, 640),
    "gte-base": (9, 768, 3072),
}


@pytest.mark.parametrize(("tokens", "hidden", "inner"), MLPS.values(), ids=MLPS)
def test_the_mlps(launches, tokens, hidden, inner):
    x, up, gate, down = normal(tokens, hidden), linear(inner, hidden), linear(inner, hidden)[0], linear(hidden, inner)
    parameters = norm(hidden)

    def finish(activations):
        total = x.double() + functional.linear(activations, *exact(*down))
        return functional.layer_norm(total, [hidden], *exact(*parameters))

    plain = finish(functional.gelu(functional.linear(*exact(x, *up))))
    assert_within(ops.mlp_ln(x, *up, *down, *parameters), plain, 2)
    gated = functional.gelu(functional.linear(*exact(x, gate)), approximate="tanh") * functional.linear(
        *exact(x, up[0])
    )
    assert_within(ops.gated_mlp_ln(x, gate, up[0], *down, *parameters, approximate="tanh"), finish(gated), 3)


def test_weights_too_large_to_stay_in_sbuf_are_streamed(launches, lnc):
    x = normal(1, 1024).expand(513 * lnc, -1)
    gate, up, down, parameters = linear(4096, 1024)[0], linear(4096, 1024)[0], linear(1024, 4096), norm(1024)
    inner = functional.gelu(functional.linear(*exact(x[:1], gate))) * functional.linear(*exact(x[:1], up))
    expected = functional.layer_norm(x + functional.linear(inner, *exact(*down)), [1024], *exact(*parameters))
    assert_within(ops.gated_mlp_ln(x, gate, up, *down, *parameters), expected, 2)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_the_form_of_gelu_is_the_one_asked_for(launches, approximate):
    """At -3 the two forms differ by 10%, and the down projection makes that the whole of the row."""
    x, ones = torch.zeros(1, 2), torch.ones(2)
    out = ops.mlp_ln(
        x,
        torch.zeros(1, 2),
        torch.tensor([-3.0]),
        torch.tensor([[1.0], [-1.0]]),
        0 * ones,
        ones,
        0 * ones,
        1,
        approximate,
    )
    assert out[0, 0] == pytest.approx(functional.gelu(torch.tensor(-3.0), approximate=approximate), rel=2 * ROUNDING)


def attention(x, projections, heads, mask, rope):
    q, k, v = (
        functional.linear(*exact(x, *projections[i : i + 2])).unflatten(-1, (heads, -1)).transpose(1, 2)
        for i in (0, 2, 4)
    )
    if rope:
        cos, sin = (table.double().unsqueeze(-3) for table in rope)
        q, k = (t * cos + torch.cat([-t.chunk(2, -1)[1], t.chunk(2, -1)[0]], -1) * sin for t in (q, k))
    seen = mask[:, None, None] if mask.ndim == 2 else mask[:, None]
    context = functional.scaled_dot_product_attention(q, k, v, seen)
    return functional.linear(context.transpose(1, 2).flatten(2), *exact(*projections[6:]))


def projections_of(hidden):
    return [tensor for _ in range(4) for tensor in linear(hidden, hidden)]


def tables(*shape):
    angles = torch.rand(shape) * 6.28
    return angles.cos().bfloat16(), angles.sin().bfloat16()


ATTENTION = {
    "sequences-share-a-block": (11, 128, 2, 64, "shared"),
    "own-positions": (5, 256, 4, 32, "own"),
    "half-tiles-of-queries": (1, 384, 3, 32, None),
    "several-key-banks": (3, 640, 1, 128, "own"),
    "padded-length-odd-heads": (2, 50, 3, 24, "shared"),
    "longest": (1, 2048, 1, 16, None),
    "gte-base": (1, 128, 12, 64, "shared"),
}


@pytest.mark.parametrize("per_query", [False, True], ids=["key-mask", "query-mask"])
@pytest.mark.parametrize(("batch", "length", "heads", "size", "rope"), ATTENTION.values(), ids=ATTENTION)
def test_attention(launches, batch, length, heads, size, rope, per_query):
    x, projections = normal(batch, length, heads * size), projections_of(heads * size)
    mask = torch.rand(batch, *[length] * (1 + per_query)) < 0.3
    mask[..., -1] = True
    rope = rope and tables(*[batch] * (rope == "own"), length, size)
    out = ops.attn_block(x, *projections, heads, mask, rope)
    assert_within(out, attention(x, projections, heads, mask, rope), 6)


def test_keys_too_many_to_wait_in_sbuf_are_projected_first(launches, monkeypatch):
    monkeypatch.setattr("trnlab_kernels.encoder.attention._PENDING_VALUES", 0)
    x, projections, rope = normal(1, 640, 96), projections_of(96), tables(640, 16)
    mask = torch.rand(1, 640) < 0.5
    assert_within(ops.attn_block(x, *projections, 6, mask, rope), attention(x, projections, 6, mask, rope), 6)


def test_padding_has_no_effect_however_large_its_scores(launches):
    x, projections = normal(3, 128, 64), projections_of(64)
    mask = torch.arange(128) < torch.tensor([[1], [70], [0]])
    out = ops.attn_block(x, *projections, 2, mask)
    loud = ops.attn_block(torch.where(mask[..., None], x, 1e4 * x), *projections, 2, mask)
    assert torch.equal(out[mask], loud[mask])
    assert loud.isfinite().all()
    assert_within(out[:2], attention(x, projections, 2, mask, None)[:2], 6)


def test_an_odd_batch_loads_both_cores_equally(monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    with sim.record() as launches:
        ops.attn_block(normal(3, 256, 64), *projections_of(64), 2)
    flops = [sum(step.flops for step in launches[0].trace.instructions if step.core == core) for core in (0, 1)]
    assert flops[0] == flops[1] > 0


def test_the_shape_functions_agree_with_the_kernels():
    x, vector, weight = normal(128, 32), torch.ones(32), linear(32, 32)[0]
    library, mask = torch.ops.trnlab_kernels, torch.ones(1, 1, 128, dtype=torch.uint8)
    calls = {
        library.ln: (x, vector, vector, 1e-5),
        library.res_ln: (x, x, vector, vector, 1e-5),
        library.mlp_ln: (x, weight, vector, weight, vector, vector, vector, 1e-5, False),
        library.gated_mlp_ln: (x, weight, weight, weight, vector, vector, vector, 1e-5, False),
        library.attn_block: (x[None], mask, *[weight, vector] * 4, 2, None, None),
    }
    for op, args in calls.items():
        assert set(torch.library.opcheck(op, args, test_utils=["test_schema", "test_faketensor"]).values()) == {
            "SUCCESS"
        }


X, VECTOR, WEIGHT = torch.zeros(2, 4, 6), torch.zeros(6), torch.zeros(6, 6)
BAD = {
    "the hidden size is 2048": lambda: ops.ln(torch.zeros(1, 2048), VECTOR, VECTOR),
    "at least one token": lambda: ops.ln(X[:0], VECTOR, VECTOR),
    "x must be a floating-point tensor": lambda: ops.ln(X.long(), VECTOR, VECTOR),
    "eps must not be negative": lambda: ops.ln(X, VECTOR, VECTOR, -1),
    "residual must have shape": lambda: ops.res_ln(X, X[0], VECTOR, VECTOR),
    "down_weight must have shape": lambda: ops.mlp_ln(X, WEIGHT[:3], VECTOR[:3], WEIGHT[:3], *[VECTOR] * 3),
    "approximate must be": lambda: ops.gated_mlp_ln(X, *[WEIGHT] * 3, *[VECTOR] * 3, approximate="relu"),
    "number of heads, 4": lambda: ops.attn_block(X, *[WEIGHT, VECTOR] * 4, 4),
    "even head size": lambda: ops.attn_block(X, *[WEIGHT, VECTOR] * 4, 2, rope=(X, X)),
    "rope's cos must have shape": lambda: ops.attn_block(X, *[WEIGHT, VECTOR] * 4, 3, rope=(X, X)),
    "mask must be boolean": lambda: ops.attn_block(X, *[WEIGHT, VECTOR] * 4, 2, X[..., 0]),
    "mask must have shape": lambda: ops.attn_block(X, *[WEIGHT, VECTOR] * 4, 2, X.bool()),
    "the length is 2049": lambda: ops.attn_block(torch.zeros(1, 2049, 6), *[WEIGHT, VECTOR] * 4, 2),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_arguments_are_named(message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD[message]()
