"""Kernels called from PyTorch on XLA and from native PyTorch."""

import importlib.util
import io
import warnings
from importlib import metadata

import nki
import nki.language as nl
import pytest
import torch
import torch_neuronx
import torch_xla
import torch_xla.core.xla_model as xm
from kernels import Affine, accumulate, add, affine, core_count, scale, too_tall
from torch.fx.experimental.proxy_tensor import make_fx
from torch_neuronx.nki_hop import nki_op, wrap_nki
from torch_xla.distributed.parallel_loader import MpDeviceLoader

from trnlab import sim

X = torch.arange(12.0).reshape(3, 4)
DEVICES = pytest.mark.parametrize("device", ["neuron", "xla"])


@nki_op("inside::add", mutates_args={})
def add_op(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return add(a, b)


@add_op.register_autograd
def _(context, gradient):
    return gradient, add_op(gradient, torch.zeros_like(gradient))


@nki_op("inside::accumulate", mutates_args={"total"})
def accumulate_op(total: torch.Tensor, x: torch.Tensor) -> None:
    wrap_nki(accumulate)(total, x)


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return scale(x, 3.0)

    @staticmethod
    def backward(context, gradient):
        return scale(gradient, 3.0)


def compiled(function, backend="neuron"):
    return torch.compile(function, backend=backend, fullgraph=True)


@DEVICES
def test_results_stay_on_the_device_and_writes_reach_the_argument(device):
    whole = torch.ones(3, 8, device=device)
    total, sums = accumulate(whole[:, ::2], X.to(device))
    assert total.device.type == sums.device.type == device
    assert whole[:, ::2].tolist() == total.tolist() == (X + 1).tolist()
    assert whole[:, 1::2].eq(1).all()
    assert sums.tolist() == [[6], [22], [38]]


@DEVICES
def test_a_backward_pass_launches_its_kernel(device):
    x = X.to(device).requires_grad_()
    with sim.record() as launches:
        (Triple.apply(x) * x).sum().backward()
    assert (len(launches), x.grad.tolist()) == (2, (6 * X).tolist())
    assert not scale(x).requires_grad


def test_an_xla_training_loop():
    model = torch.nn.Linear(4, 4, bias=False).to(xm.xla_device())
    torch.nn.init.zeros_(model.weight)
    optimizer, closed = torch.optim.SGD(model.parameters(), lr=1), []
    for step, (batch,) in enumerate(MpDeviceLoader([(X,), (X,)], torch_xla.device())):
        optimizer.zero_grad()
        Triple.apply(model(batch)).sum().backward()
        xm.optimizer_step(optimizer)
        xm.add_step_closure(closed.append, (step,))
        assert len(closed) == step
    with torch_xla.step():
        xm.add_step_closure(closed.append, (2,))
    assert closed == [0, 1, 2]
    assert model.weight.tolist() == [(-6 * X.sum(0)).tolist()] * 4
    assert (torch_xla.runtime.device_type(), torch_xla.runtime.world_size()) == ("NEURON", 1)


def test_the_device_module():
    assert (torch.neuron.is_available(), torch_neuronx.device_count(), X.neuron().is_neuron) == (True, 1, True)
    assert torch_neuronx.utils.get_platform_target() == "trn2"
    start, end = torch.neuron.Event(enable_timing=True), torch.neuron.Event(enable_timing=True)
    with torch.neuron.stream(side := torch.neuron.Stream()):
        start.record()
        assert torch.neuron.current_stream() is side
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(end)
    with pytest.raises(ValueError, match="no device 1"):
        torch.neuron.set_device(1)


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_ops_have_gradients_and_update_in_place(wrap):
    def function(a, b, total):
        accumulate_op(total, total + 1)
        return torch.ops.inside.add(a * 2, b)

    a, b, total = X.to("neuron").requires_grad_(), X.to("neuron").requires_grad_(), X.to("neuron")
    with sim.record() as launches:
        (result := wrap(function)(a, b, total)).sum().backward()
    assert [launch.name for launch in launches] == ["accumulate", "add", "add"]
    assert (result.tolist(), total.tolist()) == ((3 * X).tolist(), (2 * X + 1).tolist())
    assert a.grad.eq(2).all()
    assert b.grad.eq(1).all()


@pytest.mark.parametrize("backend", ["neuron", "aot_eager"])
def test_direct_calls_are_part_of_the_graph(backend):
    def function(x, total):
        _, sums = accumulate(total, x)
        y = affine(x, Affine(bias=total, factor=0.5)) if x.device.type == "neuron" else x
        return y + sums + wrap_nki(core_count)[2](x)

    total = torch.ones(3, 4, device="neuron")
    with sim.record() as launches:
        result = compiled(function, backend)(X.to("neuron"), total)
    assert [launch.name for launch in launches] == ["accumulate", "affine", "core_count"]
    assert (result.tolist(), total.tolist()) == ((1.5 * X + 3 + X.sum(1, True)).tolist(), (X + 1).tolist())


def test_a_compiled_call_follows_its_shapes_numbers_types_and_operators():
    function = torch.compile(lambda x, *rest: scale(x, *rest) + 0, fullgraph=True)
    for rows, factor, dtype, op, expected in [
        (3, 2.0, nl.float32, nl.multiply, X * 2),
        (3, 2.0, nl.bfloat16, nl.multiply, (X * 2).bfloat16()),
        (3, 2.0, nl.bfloat16, nl.add, (X + 2).bfloat16()),
        (2, 3.0, nl.bfloat16, nl.add, (X[:2] + 3).bfloat16()),
        (3, 4.0, nl.bfloat16, nl.add, (X + 4).bfloat16()),
    ]:
        result = function(X[:rows].to("neuron"), factor, dtype, op)
        torch.testing.assert_close(result.cpu(), expected, rtol=0, atol=0)


def test_the_xla_backend():
    assert compiled(lambda x: scale(x) + 1, "openxla")(X.to("xla")).tolist() == (2 * X + 1).tolist()


def test_dynamic_shapes_are_refused_as_on_a_device():
    with pytest.raises(RuntimeError, match="pass dynamic=False"):
        torch.compile(lambda x: x - 1, backend="neuron", dynamic=True)(X.to("neuron"))


def test_meta_tensors_give_shapes_and_launch_nothing():
    with sim.record() as launches:
        result = wrap_nki(scale)(X.to("meta"), dtype=nl.float8_e4m3)
    assert (result.is_meta, result.shape, result.dtype, launches) == (True, (3, 4), torch.float8_e4m3fn, [])


def test_a_fault_shows_while_a_graph_is_traced():
    with sim.record() as launches, pytest.raises(Exception, match="tile-limit"):
        compiled(lambda x: too_tall(x))(X.to("neuron"))
    assert [launch.errors[0].kind for launch in launches] == ["tile-limit"]


def test_the_bundled_ops_run_on_the_device():
    from trnlab_kernels import ops

    with sim.record() as launches:
        _, mass = compiled(ops.top_p_pivot)(torch.full((2, 8), 0.125, device="neuron"), 0.9)
    assert (len(launches), mass.device.type, mass.flatten().tolist()) == (1, "neuron", [1, 1])
    table = ops.quantize_4bit_rowwise(torch.arange(16.0).repeat(2, 1).to("neuron"))
    sums = ops.sparse_lengths_weighted_sum_4bit(table, torch.ones(2), torch.tensor([1, 0]), torch.tensor([2]))
    assert (sums.device.type, sums.tolist()) == ("neuron", [list(range(0, 32, 2))])
    vectors = (vector.to("neuron") for vector in (torch.ones(2), torch.tensor([1, 0]), torch.tensor([2])))
    assert compiled(ops.sparse_lengths_weighted_sum_4bit)(table, *vectors).tolist() == sums.tolist()


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("torch_neuronx.trace", "torch_neuronx.trace"),
        ("torch.neuron.memory_stats()", "torch_neuronx.neuron.memory_stats"),
        ("xm.all_reduce", "torch_xla.core.xla_model.all_reduce"),
        ("from torch_neuronx import nki_jit", "torch_neuronx.nki_jit"),
        ("from torch_xla.core.xla_model import torch", "torch_xla.core.xla_model.torch"),
        ("import torch_xla.distributed.spmd", "torch_xla.distributed.spmd"),
        ("import torch_xla.debug.metrics as met; met.metrics_report()", "torch_xla.debug.metrics.metrics_report"),
    ],
)
def test_a_name_that_is_not_offered_says_so(statement, name):
    with pytest.raises((AttributeError, ImportError), match=f"does not offer {name};"):
        exec(statement, {"torch": torch, "torch_neuronx": torch_neuronx, "xm": xm})


def test_asking_for_a_module_that_is_not_offered_raises_nothing():
    assert importlib.util.find_spec("torch_xla.experimental") is None


def test_versions_are_found_by_name_and_are_not_taken_for_an_sdk():
    for name, module in ("nki", nki), ("torch-neuronx", torch_neuronx), ("Torch_XLA", torch_xla):
        assert metadata.version(name) == module.__version__
    assert not any("trnlab" in each.version for each in metadata.distributions())
    assert sim.vendor_version() is None


def test_a_module_keeps_its_parameters_on_neuron():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4, bias=False), torch.nn.Linear(4, 4, bias=False))
    weight = model[1].weight = torch.nn.init.eye_(model[0].weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    model.to("neuron")(X.to("neuron")).sum().backward()
    optimizer.step()
    assert model[0].weight is model[1].weight is weight
    assert weight.tolist() == (torch.eye(4) - 2 * X.sum(0)).tolist()
    assert model.to("xla")[0].weight is not weight


def test_xlas_functions_take_their_documented_arguments():
    xm.master_print("a", 1, fd=(text := io.StringIO()), local=True, flush=True)
    assert text.getvalue() == "a 1\n"
    torch_xla.manual_seed(7, "xla:0")
    assert torch.initial_seed() == 7
    closed, seen = [], []
    for _ in MpDeviceLoader([X] * 3, torch_xla.device(), batches_per_execution=2):
        seen.append(len(closed))
        xm.add_step_closure(closed.append, (None,))
    assert (seen, len(closed)) == ([0, 0, 2], 3)


def test_a_kernel_can_be_an_op_by_itself():
    @nki_op("inside::double")
    @nki.jit
    def double(x: torch.Tensor) -> torch.Tensor:
        return scale(x)

    assert double(X.to("neuron")).tolist() == (2 * X).tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("device", ["cpu", "neuron"])
def test_a_trace_with_real_values_keeps_no_result_as_a_constant(device):
    with pytest.raises(NotImplementedError, match=r"does not offer torch\.jit\.trace"):
        torch.jit.trace(lambda x: scale(x) + x, X.to(device))
    traced = make_fx(lambda x: scale(x) + x)(X.to(device))
    assert traced((X + 1).to(device)).tolist() == (3 * X + 3).tolist()


def test_numpy_arguments_stay_numpy_in_a_compiled_function():
    result = torch.compile(lambda x: scale(x.numpy()), backend="neuron")(X)
    assert (type(result), result.tolist()) == (type(X.numpy()), (2 * X).tolist())


def test_dynamo_does_not_trace_the_devices_own_operators():
    graphs = []
    model = torch.nn.Linear(4, 4).to("neuron")
    model.compile(backend=lambda graph, inputs: graphs.append(graph) or graph.forward)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model(X.to("neuron"))
    assert graphs == []  # as on the CPU, where Dynamo leaves torch's own modules alone


def test_the_default_backend_leaves_a_cpu_graph_to_inductor():
    function = torch.compile(lambda x: x * 5, options={"no_such_option": 1})
    assert function(X.to("neuron")).tolist() == (5 * X).tolist()
    with pytest.raises(RuntimeError, match="Unexpected optimization option"):
        function(X)


def test_cpu_models_do_not_depend_on_the_accelerator():
    assert torch.nn.DataParallel(torch.nn.Linear(4, 4))(X).device.type == "cpu"
    assert torch.distributed.BackendConfig("undefined").get_device_backend_map() == {"cpu": "gloo"}
    torch.accelerator.empty_cache()
    with pytest.raises(NotImplementedError, match=r"does not offer torch\.accelerator\.memory_allocated"):
        torch.accelerator.memory_allocated()
