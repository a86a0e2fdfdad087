"""Every op as a torch op: compiled, on other devices, under autograd, and with values that a graph cannot refuse."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from trnlab import sim
from trnlab_kernels import ops

sim.install()


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def arguments(name):
    """Small, and strided where the layout is the op's own business."""
    x, matrix, vector = (lambda shape=shape: torch.randn(shape) / 3 for shape in ((2, 5, 8), (8, 8), (8,)))
    probs = torch.randn(300, 3).mul(3).softmax(dim=0).T
    table = torch.ops.quantized.embedding_bag_4bit_prepack(torch.randn(6, 8))
    return {
        "sd_attention": [x(), x(), x().mT, 0.3],
        "top_p_pivot": [probs, torch.tensor([0.5, 0.9, 1])],
        "top_p_renorm": [probs, torch.full((3,), 0.01), torch.full((3,), 0.7)],
        "get_masked_input_and_mask": [torch.tensor([[5, 150], [301, 2**32 + 150]]).T, 100, 200, 8, 300, 400],
        "quantize_4bit_rowwise": [matrix().T],
        "sparse_lengths_weighted_sum_4bit": [table, torch.rand(3), torch.tensor([5, 0, 2]), torch.tensor([1, 0, 2])],
        "ln": [x(), vector(), vector()],
        "res_ln": [x(), x(), vector(), vector()],
        "mlp_ln": [x(), matrix(), vector(), matrix(), vector(), vector(), vector()],
        "gated_mlp_ln": [x(), matrix(), matrix(), matrix(), vector(), vector(), vector()],
        "attn_block": [x(), *(make() for make in [matrix, vector] * 4), 2, torch.rand(2, 5) < 0.7],
    }[name]


def places(args, which=torch.is_tensor):
    return [place for place, arg in enumerate(args) if torch.is_tensor(arg) and which(arg)]


def changed(args, place, change):
    return [change(arg) if index == place else arg for index, arg in enumerate(args)]


def compiled(function, **options):
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def custom_op_call(name):
    """The one custom op that the function calls, and its arguments."""
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "trnlab_kernels":
                calls.append((op, args))
            return op(*args, **(kwargs or {}))

    args = arguments(name)
    with Recorder():
        getattr(ops, name)(*args)
    ((op, args),) = calls
    assert op is getattr(torch.ops.trnlab_kernels, name).default
    return op, args


every_op = pytest.mark.parametrize("name", ops.__all__)
FLOAT_OPS = sorted(set(ops.__all__) - {"get_masked_input_and_mask", "quantize_4bit_rowwise"})


@every_op
def test_it_is_a_custom_op_that_passes_opcheck(name):
    assert set(torch.library.opcheck(*custom_op_call(name)).values()) == {"SUCCESS"}


@every_op
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_it_compiles_as_one_graph_to_the_same_bits(name, dynamic):
    op, args = getattr(ops, name), arguments(name)
    torch.testing.assert_close(compiled(op, dynamic=dynamic)(*args), op(*args), rtol=0, atol=0)


@every_op
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_changes_no_bit(name, dtype):
    op, args = getattr(ops, name), arguments(name)
    args += [(torch.rand(5, 4), torch.rand(5, 4))] * (name == "attn_block")
    with torch.autocast("cpu", dtype):
        actual = op(*args)
    torch.testing.assert_close(actual, op(*args), rtol=0, atol=0)


@every_op
def test_meta_tensors_give_the_results_forms(name):
    op, args = getattr(ops, name), arguments(name)
    on_meta = op(*tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), args))
    assert [(t.shape, t.dtype, t.is_meta) for t in tree_leaves(on_meta)] == [
        (t.shape, t.dtype, True) for t in tree_leaves(op(*args))
    ]


@pytest.mark.parametrize("name", FLOAT_OPS)
def test_a_tensor_on_another_device_is_named(name):
    for op, args in ((getattr(ops, name), arguments(name)), custom_op_call(name)):
        for place in places(args)[1:]:
            with pytest.raises(ValueError, match=r"\w+ is on the device meta, but \w+ is on cpu"):
                op(*changed(args, place, lambda tensor: tensor.to("meta")))


@pytest.mark.parametrize("name", ["top_p_pivot", "top_p_renorm", "sparse_lengths_weighted_sum_4bit"])
def test_small_arguments_may_stay_on_the_host(name):
    outputs = getattr(ops, name)(*changed(arguments(name), 0, lambda tensor: tensor.to("meta")))
    assert all(output.is_meta for output in tree_leaves(outputs))


@pytest.mark.parametrize("name", FLOAT_OPS)
def test_no_gradient_is_dropped(name):
    op, args = getattr(ops, name), arguments(name)
    for place in places(args, torch.is_floating_point):
        leaf = args[place].clone().requires_grad_()
        for output in tree_leaves(op(*changed(args, place, lambda _, leaf=leaf: leaf))):
            with pytest.raises(RuntimeError, match=f"{name} is for inference and has no gradient"):
                (output.sum() + leaf.sum()).backward(retain_graph=True)
        with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode gradient"):
            op(*changed(args, place, lambda tensor: forward_ad.make_dual(tensor, torch.ones_like(tensor))))


@pytest.mark.parametrize("name", ["sd_attention", "top_p_pivot", "sparse_lengths_weighted_sum_4bit", "ln"])
def test_compiled_with_gradients_on_it_runs_and_only_backward_raises(name):
    op, args = getattr(ops, name), arguments(name)
    output = tree_leaves(compiled(op)(*changed(args, 1, lambda tensor: tensor.clone().requires_grad_())))[-1]
    assert torch.equal(output, tree_leaves(op(*args))[-1])
    with pytest.raises(RuntimeError, match=f"{name} is for inference"):
        output.sum().backward()


def test_a_number_in_a_tensor_is_taken_unless_it_needs_a_gradient():
    for op, args in ((ops.sd_attention, arguments("sd_attention")[:3]), (ops.ln, arguments("ln"))):
        assert torch.equal(op(*args, torch.tensor(0.25)), op(*args, 0.25))
        with pytest.raises(RuntimeError, match="requires a gradient"):
            op(*args, torch.tensor(0.25, requires_grad=True))


def assert_only_row_1_is_nan(actual, expected):
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert got[1].isnan().all()
        assert torch.equal(got[[0, 2]], wanted[[0, 2]])


BAD_VALUES = {
    "top_p_pivot": [(0, -2.5), (0, 1.5), (0, torch.nan), (0, torch.inf), (1, 90), (1, 0), (1, torch.nan)],
    "top_p_renorm": [(0, -2.5), (0, torch.nan), (1, torch.nan), (1, torch.inf), (2, 0), (2, -1), (2, torch.inf)],
}


@pytest.mark.parametrize("name", BAD_VALUES)
def test_in_a_graph_a_bad_value_makes_its_row_nan_and_no_other(name):
    op, args = getattr(ops, name), arguments(name)
    graph, expected = compiled(op), op(*args)
    for place, value in BAD_VALUES[name]:
        bad = changed(args, place, torch.clone)
        bad[place][(1, 7)[: bad[place].ndim]] = value
        with pytest.raises(ValueError, match="must be"):
            op(*bad)
        assert_only_row_1_is_nan(graph(*bad), expected)


def test_in_a_graph_a_percentage_gives_nan_through_both_ops():
    graph = compiled(lambda probs, top_p: ops.top_p_renorm(probs, *ops.top_p_pivot(probs, top_p)))
    probs = arguments("top_p_pivot")[0]
    torch.testing.assert_close(graph(probs, 0.9).sum(dim=1), torch.ones(3))
    assert graph(probs, 90.0).isnan().all()


@pytest.mark.parametrize("name", BAD_VALUES)
def test_called_directly_a_bad_value_makes_its_row_nan_and_no_other(name):
    op, args = custom_op_call(name)
    for place, value in BAD_VALUES[name]:
        bad = changed(args, place, torch.clone)
        bad[place][1, -1] = value
        assert_only_row_1_is_nan(op(*bad), op(*args))


def test_called_directly_top_p_takes_rows_of_any_length_and_total():
    probs = torch.tensor([[0.5, 0.25, 1, 1, 1], [0.01, 0.02, 0.03, 0.04, 0]])
    pivot, lsum = torch.ops.trnlab_kernels.top_p_pivot(probs, torch.tensor([[0.9], [0.06]]))
    assert (probs >= pivot).tolist() == [[0, 0, 1, 1, 1], [0, 0, 1, 1, 0]]
    expected = torch.tensor([[0, 0, 1 / 3, 1 / 3, 1 / 3], [0, 0, 3 / 7, 4 / 7, 0]])
    torch.testing.assert_close(torch.ops.trnlab_kernels.top_p_renorm(probs, pivot, lsum), expected)


def direct_call(name):
    op, args = custom_op_call(name)
    return op, [*args[:-2], *torch.rand(2, 1, 4, 128)] if name == "attn_block" else args


@pytest.mark.parametrize("name", sorted({*FLOAT_OPS, "get_masked_input_and_mask"}))
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_called_directly_it_refuses_a_tensor_of_another_shape_or_type(name, device):
    op, args = direct_call(name)
    args = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args)
    op(*args)
    for place in places(args):
        changes = [lambda t: t[None], lambda t: t.long() if t.is_floating_point() else t.float()]
        if "sparse" not in name:  # a wider table, or more bags, is another valid call
            changes += [lambda t: t[:0], lambda t: torch.cat([t, t], dim=0 if "top_p" in name or t.ndim == 3 else -1)]
        for change in changes:
            with pytest.raises((TypeError, ValueError)):
                op(*changed(args, place, change))


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("ln", 3, -1.0, "eps must not be negative"),
        ("gated_mlp_ln", 7, torch.nan, "eps must not be negative"),
        ("sd_attention", 3, torch.inf, "finite scale"),
        ("get_masked_input_and_mask", 2, 350, "overlap"),
        ("attn_block", 10, 3, "number of heads"),
        ("attn_block", 11, None, "both cos and sin"),
        ("attn_block", 0, torch.zeros(2, 100, 8), "multiple of 128"),
    ],
)
def test_called_directly_it_refuses_a_number_out_of_range(name, place, value, cause):
    op, args = direct_call(name)
    with pytest.raises(ValueError, match=cause):
        op(*changed(args, place, lambda _: value))


@pytest.mark.parametrize("name", ["ln", "mlp_ln", "attn_block"])
def test_called_directly_it_takes_other_floating_types_and_strides(name):
    op, args = direct_call(name)
    others = tree_map_only(torch.Tensor, lambda t: t.double() if t.is_floating_point() else t.bool(), args)
    strided = tree_map_only(torch.Tensor, lambda t: torch.stack([t, t], dim=-1)[..., 0], others)
    assert torch.equal(op(*strided), op(*args))


@pytest.mark.parametrize("name", FLOAT_OPS)
def test_called_directly_it_drops_no_forward_mode_gradient(name):
    op, args = custom_op_call(name)
    for place in places(args, torch.is_floating_point):
        with pytest.raises(RuntimeError, match="forward-mode gradient"):
            torch.func.jvp(lambda t, at=place: op(*changed(args, at, lambda _: t)), (args[place],), (args[place],))
        with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode gradient"):
            op(*changed(args, place, lambda tensor: forward_ad.make_dual(tensor, torch.ones_like(tensor))))


def test_a_forward_mode_gradient_that_starts_after_the_op_is_taken():
    op, args = custom_op_call("ln")
    assert torch.equal(torch.func.jvp(lambda s: s * op(*args), (torch.ones(()),), (torch.ones(()),))[1], op(*args))


def test_a_top_p_that_would_lose_a_part_is_refused():
    probs = arguments("top_p_pivot")[0]
    with pytest.raises(TypeError, match="must be real"):
        ops.top_p_pivot(probs, torch.tensor(0.9 + 1j))
    with pytest.raises(RuntimeError, match=r"top_p\[2\] requires a gradient"):
        ops.top_p_pivot(probs, [0.9, 0.9, torch.tensor(0.9, requires_grad=True)])


@pytest.mark.parametrize("accumulate", ["float16", "float32"])
def test_in_a_graph_a_bad_index_makes_its_bag_nan_and_bad_lengths_every_bag(accumulate):
    op, (table, weights, indices, _) = (
        ops.sparse_lengths_weighted_sum_4bit,
        arguments("sparse_lengths_weighted_sum_4bit"),
    )
    graph, ones = compiled(op), torch.ones(3, dtype=torch.int64)
    expected = op(table, weights, indices, ones, accumulate)
    for index in (6, -1, 2**32):
        assert_only_row_1_is_nan(graph(table, weights, torch.tensor([5, index, 2]), ones, accumulate), expected)
    for lengths in ([1, 1, 0], [1, 1, 2], [2, -1, 2], [2**32 + 1, 1, 1], [2**63 - 1, 2**63 - 1, 5]):
        assert graph(table, weights, indices, torch.tensor(lengths), accumulate).isnan().all()


def test_the_quantiser_reads_values_on_the_host_and_so_raises_in_a_graph_too():
    with pytest.raises(ValueError, match="row 0 of the table"):
        compiled(ops.quantize_4bit_rowwise)(torch.tensor([[-70_000.0, 0]]))
