"""Whatever is done to a model, before or after it is patched, it gives the stock model's result or raises."""

import contextlib
import copy
import functools
import pickle
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrizations, prune
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode
from transformers.integrations import sdpa_attention
from transformers.models.bert import modeling_bert
from transformers.models.gte import modeling_gte

from tests.kernels.encoder import modeling_new
from tests.kernels.encoder.models import assert_close, build, ragged_batch, states
from trnlab_kernels import patch_model

LENGTH = 16
LEAST = torch.finfo(torch.float32).min


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


@pytest.fixture
def undo():
    with contextlib.ExitStack() as stack:
        yield stack


def pair(family="bert", **options):
    """A stock model and its patched copy."""
    stock = build(family, **options)
    patched = copy.deepcopy(stock)
    patch_model(patched, [LENGTH])
    return stock, patched


def compiled(model, backend="eager"):
    torch.compiler.reset()
    return torch.compile(getattr(model, "base_model", model), backend=backend, fullgraph=True, dynamic=False)


class Adapter(nn.Module):
    """As PEFT wraps a projection: the base layer's parameters show through."""

    def __init__(self, base):
        super().__init__()
        self.base = base

    weight = property(lambda self: self.base.weight)
    bias = property(lambda self: self.base.bias)

    def forward(self, x):
        return self.base(x) + x


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Packed(torch.Tensor):
    """Quantisation libraries keep the module, and give its weight a class of their own."""


class Windowed(modeling_bert.BertSelfAttention):
    """It would differ only at lengths that no test input has."""


def put(holder, name, value, undo):
    undo.callback(setattr, holder, name, getattr(holder, name))
    setattr(holder, name, value)


def zeroed(module, args, output):
    return 0 * output


def register_values_as_attention(_, undo):
    modeling_bert.ALL_ATTENTION_FUNCTIONS["sdpa"] = lambda module, q, k, v, *_, **__: (v.transpose(1, 2), None)
    undo.callback(modeling_bert.ALL_ATTENTION_FUNCTIONS.__delitem__, "sdpa")


def on_long_inputs(holder, name):
    """A change that no short test input shows, in a wrapper that passes for the function itself."""

    def change(_, undo):
        stock = getattr(holder, name)

        @functools.wraps(stock)
        def wrapper(*args, **kwargs):
            is_long = any(torch.is_tensor(arg) and 2000 in arg.shape for arg in args)
            return None if is_long else stock(*args, **kwargs)

        undo.enter_context(mock.patch.object(holder, name, wrapper))

    return change, f"{name}.* has (changed|been replaced)"


class Quantising(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is functional.linear:
            args = (args[0], (args[1] * 4).round() / 4, *args[2:])
        return function(*args, **(kwargs or {}))


class QuantisingBelow(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        return result.round() if op is torch.ops.aten.addmm.default else result


# Each takes the last layer, and gives the words that name it.
CHANGES = {
    "adapter": (lambda at, _: setattr(at.attention.self, "query", Adapter(at.attention.self.query)), "query .*Adapter"),
    "hook": (lambda at, _: at.intermediate.register_forward_hook(zeroed), "1.intermediate has a forward hook"),
    "pre-hook": (lambda at, _: at.output.LayerNorm.register_forward_pre_hook(lambda _, x: -x[0]), "pre-hook"),
    "global-hook": (
        lambda _, undo: undo.enter_context(every_module.register_module_forward_hook(lambda *_: None)),
        "global forward hook",
    ),
    "global-pre-hook": (
        lambda _, undo: undo.enter_context(every_module.register_module_forward_pre_hook(lambda *_: None)),
        "global forward hook",
    ),
    "parametrization": (lambda at, _: parametrizations.weight_norm(at.output.dense), "ParametrizedLinear"),
    "pruning": (lambda at, _: prune.l1_unstructured(at.output.dense, "weight", 0.5), "dense has a forward pre-hook"),
    "subclass": (lambda at, _: setattr(at.output.dense, "__class__", Doubled), "Doubled"),
    "attention-subclass": (lambda at, _: setattr(at.attention.self, "__class__", Windowed), "Windowed"),
    "forward": (lambda at, _: setattr(at.output.dense, "forward", lambda x: x[..., :64]), "dense.forward has been"),
    "method": (lambda at, _: setattr(at, "feed_forward_chunk", lambda x: x), "feed_forward_chunk has been replaced"),
    "class-forward": (
        lambda at, undo: put(type(at.output), "forward", lambda self, inner, x: x, undo),
        "(?i)output.forward .*has been replaced",
    ),
    "activation": (lambda at, _: setattr(at.intermediate, "intermediate_act_fn", nn.ReLU()), "ReLU"),
    "activation-function": (
        lambda at, _: setattr(at.intermediate.intermediate_act_fn, "act", torch.relu),
        "act has changed|the activation is",
    ),
    "for-dropout": (lambda at, _: setattr(at.output, "dropout", nn.Tanh()), "dropout .*Tanh"),
    "scale": (lambda at, _: setattr(at.attention.self, "scaling", 0.15), "scaling has changed|does not compute"),
    "causal": (lambda at, _: setattr(at.attention.self, "is_causal", True), "is_causal"),
    "no-bias": (lambda at, _: setattr(at.output.dense, "bias", None), "lost a parameter|has no bias"),
    "weight-class": (
        lambda at, _: setattr(at.output.dense, "weight", nn.Parameter(at.output.dense.weight.as_subclass(Packed))),
        "weight is a Packed",
    ),
    "function": (
        lambda _, undo: put(modeling_bert, "apply_chunking_to_forward", lambda *args: args[-1], undo),
        "apply_chunking_to_forward in .*, which .* calls, has changed|to_forward in .* has been replaced by",
    ),
    "registry": (register_values_as_attention, r"ALL_ATTENTION_FUNCTIONS\['sdpa'\]"),
    "F.sdpa": on_long_inputs(functional, "scaled_dot_product_attention"),
    "F.linear": on_long_inputs(functional, "linear"),
    "torch.layer_norm": on_long_inputs(torch, "layer_norm"),
    "tensor-method": on_long_inputs(torch.Tensor, "transpose"),
    "tensor-operator": on_long_inputs(torch.Tensor, "__add__"),
    "eager-attention": on_long_inputs(modeling_bert, "eager_attention_forward"),
    "callee-of-a-callee": on_long_inputs(sdpa_attention, "repeat_kv"),
    "torch-class": on_long_inputs(nn.Linear, "forward"),
    "method-in-class": on_long_inputs(modeling_bert.BertLayer, "feed_forward_chunk"),
    "function-mode": (lambda _, undo: undo.enter_context(Quantising()), "the mode Quantising is active"),
    "implementation": (
        lambda at, _: setattr(at.attention.self.config, "_attn_implementation", "paged|eager"),
        "attn_implementation is",
    ),
}


@pytest.mark.parametrize(("change", "cause"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_refused_before_the_patch(change, cause, undo):
    model = build("bert")
    change(model.bert.encoder.layer[-1], undo)
    with pytest.raises(ValueError, match=cause):
        patch_model(model)


@pytest.mark.parametrize("length", [LENGTH, LENGTH + 1], ids=["attn_block", "stock-attention"])
@pytest.mark.parametrize(("change", "cause"), CHANGES.values(), ids=CHANGES)
def test_a_change_after_the_patch_raises_at_the_call(change, cause, length, undo):
    layer = pair()[1].bert.encoder.layer[-1]
    change(layer, undo)
    with pytest.raises(RuntimeError, match=cause):
        layer(torch.randn(1, length, 64))


# Dynamo guards on no method of tensors. The others left out take the same path as one that is here.
LEFT_OUT = ("tensor-method", "tensor-operator", "torch.layer_norm", "callee-of-a-callee", "torch-class")
GUARDED = {name: change for name, change in CHANGES.items() if name not in LEFT_OUT}


@pytest.mark.parametrize(("change", "cause"), GUARDED.values(), ids=GUARDED)
def test_a_change_after_compiling_is_not_hidden_by_the_graph(change, cause, undo):
    layer, x = pair()[1].bert.encoder.layer[-1], torch.randn(1, LENGTH, 64)
    graph = compiled(lambda x: layer(x))
    assert torch.equal(graph(x), layer(x))
    change(layer, undo)
    with pytest.raises(RuntimeError, match=cause):
        graph(x)


@pytest.mark.parametrize("name", ["apply_rotary_pos_emb", "rotate_half"])
def test_a_replaced_rope_raises(name, undo):
    stock, model = pair("gte")
    put(modeling_gte, name, lambda *args: args[:2], undo)
    with pytest.raises(RuntimeError, match=f"{name} in .* has changed"):
        model(**ragged_batch(LENGTH))
    with pytest.raises(ValueError, match=f"{name} in .* has been replaced"):
        patch_model(stock)


def test_a_model_that_is_loaded_where_a_function_has_been_replaced_raises(undo):
    saved = pickle.dumps(pair()[1])
    change, cause = CHANGES["method-in-class"]
    change(None, undo)
    with pytest.raises(RuntimeError, match=cause):
        pickle.loads(saved)(**ragged_batch(LENGTH))


def test_a_dispatch_mode_of_the_users_own_raises():
    layer, x = pair()[1].bert.encoder.layer[0], torch.randn(1, LENGTH, 64)
    graph = compiled(lambda x: layer(x))
    graph(x)
    with QuantisingBelow():
        with pytest.raises(RuntimeError, match="the mode QuantisingBelow is active"):
            layer(x)
        with pytest.raises(RuntimeError, match=r"QuantisingBelow|dispatch mode"):
            graph(x)


def test_states_of_a_tensor_subclass_are_refused():
    with pytest.raises(TypeError, match="was given a Packed"):
        pair()[1].bert.encoder.layer[0](torch.randn(1, LENGTH, 64).as_subclass(Packed))


@contextlib.contextmanager
def default_device():
    torch.set_default_device("cpu")
    try:
        yield
    finally:
        torch.set_default_device(None)


SURROUNDINGS = {
    "device": (lambda: torch.device("cpu"), True),
    "default-device": (default_device, True),
    "profiler": (torch.profiler.profile, False),
    "flop-counter": (lambda: FlopCounterMode(display=False), False),
    "no-initialisation": (lambda: mock.patch.object(nn.Linear, "reset_parameters"), False),
    "unused-function": (lambda: mock.patch.object(functional, "conv1d", None), False),
}


@pytest.mark.parametrize(("context", "also_compiled"), SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_torchs_own_modes_and_code_that_no_layer_calls_do_not_count(context, also_compiled):
    stock, x = build("bert").bert.encoder.layer[0], torch.randn(1, LENGTH, 64)
    layer = copy.deepcopy(stock)
    with context():
        patch_model(layer, [LENGTH])
        actual = layer(x)
        assert not also_compiled or torch.equal(compiled(layer)(x), actual)
    assert_close(actual, stock(x))


class Activation(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


NOT_GELU = {
    "clamped": lambda x: functional.gelu(x).clamp(max=12.5),
    "clamped-to-float16": lambda x: functional.gelu(x).clamp(max=65504),
    "leaky-far-out": lambda x: functional.gelu(x) + 1e-3 * (x + 50).clamp(max=0),
    "flushed": lambda x: functional.gelu(x) * (x.abs() > 0.01),
}


@pytest.mark.parametrize("function", NOT_GELU.values(), ids=NOT_GELU)
def test_an_activation_that_leaves_gelu_anywhere_is_refused(function):
    with pytest.raises(ValueError, match="the activation is Activation"):
        patch_model(build("bert", num_hidden_layers=1).apply(functools.partial(activate, function)))


def activate(function, module):
    if isinstance(module, modeling_bert.BertIntermediate):
        module.intermediate_act_fn = Activation(function)


def test_a_gelu_of_the_users_own_is_taken_and_the_functions_that_it_calls_are_followed(undo):
    stock = build("bert").apply(functools.partial(activate, lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2))
    model, batch = copy.deepcopy(stock), ragged_batch(LENGTH)
    patch_model(model, [LENGTH])
    assert_close(states(model, batch), states(stock, batch))
    put(torch, "erf", torch.tanh, undo)
    with pytest.raises(RuntimeError, match=r"torch\.erf in .*, which"):
        states(model, batch)


def test_remote_code_with_a_sliding_window_is_refused_at_lengths_that_it_changes(monkeypatch):
    def windowed(self, x, bias, rope):
        place = torch.arange(x.shape[1])
        return attend(self, x, bias - 1e4 * ((place[:, None] - place).abs() > 200), rope)

    attend = modeling_new.NewAttention.forward
    monkeypatch.setattr(modeling_new.NewAttention, "forward", windowed)
    assert patch_model(build("new"), [128]) == 2
    with pytest.raises(ValueError, match="on 256 test tokens it is off"):
        patch_model(build("new"), [128, 256])


@pytest.mark.parametrize(("family", "size"), [("bert", 32), ("xlm-roberta", 8)])
def test_a_feed_forward_in_chunks_is_taken(family, size):
    stock, batch = build(family, chunk_size_feed_forward=size), ragged_batch(32)
    model = copy.deepcopy(stock)
    patch_model(model, [32])
    assert_close(states(model, batch), states(stock, batch))


def test_a_shallow_copy_runs_its_own_modules():
    (stock, model), batch = pair(), ragged_batch(LENGTH)
    for bert in (stock.bert, model.bert):
        layer, norm = copy.copy(bert.encoder.layer[0]), copy.copy(bert.embeddings.LayerNorm)
        layer._modules, norm.eps = dict(layer._modules), 2.0
        layer.output = copy.deepcopy(layer.output)
        layer.output.dense.weight.neg_()
        bert.encoder.layer[1], bert.embeddings.LayerNorm = layer, norm
    assert_close(states(model, batch), states(stock, batch))
    layer.output.register_forward_hook(zeroed)
    with pytest.raises(RuntimeError, match="output has a forward hook"):
        layer.forward(torch.randn(1, LENGTH, 64))


def test_a_patched_layer_is_still_of_its_class_and_a_new_one_is_stock():
    model = pair()[1]
    layer = model.bert.encoder.layer[0]
    assert isinstance(layer, modeling_bert.BertLayer)
    assert type(type(layer)(model.config)) is modeling_bert.BertLayer


def test_a_change_to_a_setting_that_the_stock_layer_reads_raises():
    model, batch = pair("new")[1], ragged_batch(LENGTH)
    graph = compiled(model)
    graph(**batch)
    model.config.num_attention_heads *= 2
    for call in (model, graph):
        with pytest.raises(RuntimeError, match=r"config\.num_attention_heads has changed"):
            call(**batch)


def test_a_whole_compiled_model_notices_a_hook_and_works_again_without_it():
    (stock, model), batch = pair("gte"), ragged_batch(LENGTH)
    graph = compiled(model, "aot_eager")
    graph(**batch)
    with model.gte.layers[1].mlp.register_forward_hook(zeroed), pytest.raises(RuntimeError, match="mlp has a forward"):
        graph(**batch)
    assert_close(graph(**batch)[0], states(stock, batch))


@pytest.mark.parametrize("activation", ["gelu_pytorch_tanh", "gelu_python", "gelu_accurate"])
def test_other_classes_of_gelu_compile_and_are_checked(activation):
    layer = pickle.loads(pickle.dumps(pair(hidden_act=activation)[1].bert.encoder.layer[0]))
    graph, x = compiled(lambda x: layer(x)), torch.randn(1, LENGTH, 64)
    assert torch.equal(graph(x), layer(x))
    module = layer.intermediate.intermediate_act_fn
    setattr(module, "act" if hasattr(module, "act") else "precomputed_constant", functools.partial(torch.relu))
    with pytest.raises(RuntimeError, match="has changed"):
        graph(x)


def test_an_exported_model_keeps_its_result():
    (stock, model), batch = pair(), ragged_batch(LENGTH)
    assert_close(torch.export.export(model.base_model, (), batch).module()(**batch)[0], states(stock, batch))


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("family", ["gte", "new"])
def test_a_quantised_copy_raises_and_the_original_does_not(family):
    (stock, model), batch = pair(family), ragged_batch(LENGTH)
    with pytest.raises(RuntimeError, match=r"is now torch\.ao"):
        states(torch.ao.quantization.quantize_dynamic(model, {nn.Linear}), batch)
    assert_close(states(model, batch), states(stock, batch))


def test_a_forward_of_the_users_own_is_not_overwritten():
    for name in ("bert.encoder.layer.1", "bert.embeddings.LayerNorm"):
        model = build("bert")
        model.get_submodule(name).forward = lambda x, *_, **__: x
        with pytest.raises(ValueError, match=f"{name}.forward has been replaced"):
            patch_model(model)


def test_remote_code_with_the_same_modules_and_another_formula_is_refused(monkeypatch):
    def pre_norm(self, x, bias, rope):
        x = x + self.attention(self.attn_ln(x), bias, rope)[0]
        up, gate = self.mlp.up_gate_proj(self.mlp_ln(x)).chunk(2, dim=-1)
        return (x + self.mlp.down_proj(self.mlp.act_fn(gate) * up),)

    monkeypatch.setattr(modeling_new.NewLayer, "forward", pre_norm)
    with pytest.raises(ValueError, match=r"layer.0 \(NewLayer\) does not compute what the fused blocks do"):
        patch_model(build("new"))


def test_patching_needs_no_weights_and_draws_no_random_number():
    model, state = build("gte").to("meta"), torch.get_rng_state()
    with torch.autocast("cpu"):
        assert patch_model(model) == 2
    assert torch.equal(torch.get_rng_state(), state)


def merged_pruning(layer):
    prune.l1_unstructured(layer.output.dense, "weight", 0.5)
    prune.remove(layer.output.dense, "weight")


def fresh_projection(layer):
    torch.manual_seed(1)
    layer.output.dense = nn.Linear(160, 64).eval()


HARMLESS = {
    "hook-on-the-layer": lambda layer: layer.register_forward_hook(lambda _, args, output: -output),
    "removed-hook": lambda layer: layer.intermediate.register_forward_hook(zeroed).remove(),
    "merged-pruning": merged_pruning,
    "fresh-projection": fresh_projection,
    "eps": lambda layer: setattr(layer.output.LayerNorm, "eps", 0.5),
    "weights": lambda layer: layer.attention.self.value.weight.neg_(),
    "tag": lambda layer: setattr(layer.output, "note", "mine"),
    "labels": lambda layer: setattr(layer.attention.self.config, "id2label", {0: "relevant"}),
    "eager": lambda layer: setattr(layer.attention.self.config, "_attn_implementation", "eager"),
}


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_a_change_that_leaves_the_modules_plain_is_followed(change):
    (stock, model), batch = pair(), ragged_batch(LENGTH)
    for each in (stock, model):
        change(each.bert.encoder.layer[-1])
    assert_close(states(model, batch), states(stock, batch))


def test_patching_again_takes_up_a_new_activation():
    (stock, model), batch = pair(), ragged_batch(LENGTH)
    for each in (stock, model):
        each.bert.encoder.layer[0].intermediate.intermediate_act_fn = nn.GELU("tanh")
    with pytest.raises(RuntimeError, match="call patch_model again"):
        states(model, batch)
    patch_model(model, [LENGTH])
    assert_close(states(model, batch), states(stock, batch))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))], ids=["deepcopy", "pickle"])
def test_a_copy_is_checked_on_its_own(clone):
    (stock, model), batch = pair(hidden_act="gelu_pytorch_tanh"), ragged_batch(LENGTH)
    twin = clone(model).to(torch.float64)
    model.bert.encoder.layer[0].output.register_forward_hook(zeroed)
    assert_close(states(twin, batch), states(stock, batch))
    twin.bert.encoder.layer[1].output.register_forward_hook(zeroed)
    with pytest.raises(RuntimeError, match=r"layer\.1\.output has a forward hook"):
        states(twin, batch)


@pytest.mark.filterwarnings("ignore:length")
@pytest.mark.parametrize("length", [LENGTH, LENGTH + 1])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_keeps_the_stock_type(length, dtype):
    (stock, model), batch = pair(), ragged_batch(length)
    with torch.autocast("cpu", dtype):
        actual = states(model, batch)
        assert actual.dtype == states(stock, batch).dtype
    assert_close(actual, states(stock, batch))


def test_dropout_raises_wherever_it_is_switched_on_and_training_without_it_runs():
    (stock, model), batch = pair(hidden_dropout_prob=0, attention_probs_dropout_prob=0), ragged_batch(LENGTH)
    assert_close(states(model.train(), batch), states(stock, batch))
    dropout = model.eval().bert.encoder.layer[1].output.dropout
    dropout.train().p = 0.5
    with pytest.raises(RuntimeError, match="no dropout"):
        states(model, batch)


def test_backward_raises():
    with torch.enable_grad(), pytest.raises(RuntimeError, match="has no gradient"):
        pair()[1](**ragged_batch(LENGTH)).logits.sum().backward()


@pytest.mark.parametrize("family", ["bert", "gte"])
@pytest.mark.parametrize(
    "argument", [{"is_causal": True}, {"position_bias": torch.ones(1, 2, LENGTH, LENGTH)}, {"not_invented_yet": 0}]
)
def test_an_argument_that_the_blocks_do_not_implement_is_refused(family, argument):
    with pytest.raises(ValueError, match=f"does not support {next(iter(argument))}"):
        pair(family)[1](input_ids=ragged_batch(LENGTH)["input_ids"], **argument)


def test_a_graph_refuses_such_an_argument_too():
    with pytest.raises(RuntimeError, match="does not support is_causal"):
        compiled(pair()[1])(input_ids=ragged_batch(LENGTH)["input_ids"], is_causal=True)


@pytest.mark.parametrize("family", ["bert", "gte", "xlm-roberta"])
def test_the_usual_arguments_are_taken(family):
    (stock, model), batch = pair(family), ragged_batch(LENGTH)
    batch |= {"position_ids": torch.arange(LENGTH).flip(0)[None], "output_hidden_states": True, "return_dict": True}
    batch |= {"is_causal": False, "output_attentions": False, "use_cache": False, "num_items_in_batch": 3}
    assert_close(states(model, batch), states(stock, batch))


def test_transformers_own_recording_hooks_do_not_count_until_they_record_attention():
    (stock, model), batch = pair(attn_implementation="eager"), ragged_batch(LENGTH)
    model(**batch, output_hidden_states=True)
    assert_close(compiled(model)(**batch)[0], states(stock, batch))
    model.config.output_attentions = True
    with pytest.raises(RuntimeError, match="output_attentions"):
        model(**batch)


@pytest.mark.parametrize(
    ("family", "implementation"), [("bert", "sdpa"), ("bert", "eager"), ("gte", "sdpa"), ("new", "eager")]
)
def test_a_row_with_no_token_gets_what_the_stock_model_gives_it(family, implementation):
    (stock, model), batch = pair(family, attn_implementation=implementation), ragged_batch(LENGTH)
    batch["attention_mask"][1] = 0
    assert_close(states(model, batch), states(stock, batch))


def test_a_mask_that_the_kernel_cannot_compute_raises_or_in_a_graph_gives_nan():
    (stock, model), ids = pair(), ragged_batch(LENGTH)["input_ids"]
    graph, good = compiled(model), torch.zeros(3, 1, LENGTH, LENGTH)
    good[..., -3:] = torch.tensor([-10_000, LEAST, -torch.inf])
    expected = states(stock, {"input_ids": ids, "attention_mask": good})
    assert_close(graph(ids, good)[0], expected)
    for keys, value, cause in [
        (2, -0.5, "cannot add a bias"),
        (2, torch.nan, "cannot add a bias"),
        (slice(None), -10_000, "hide every key"),
        (slice(None), -torch.inf, "hide every key"),
    ]:
        bad = good.clone()
        bad[1, 0, 5, keys] = value
        with pytest.raises(ValueError, match=cause):
            model(ids, bad)
        actual = graph(ids, bad)[0]
        assert actual[1].isnan().all()
        assert_close(actual[[0, 2]], expected[[0, 2]])


def test_a_boolean_mask_that_eager_attention_would_add_is_refused():
    with pytest.raises(ValueError, match="cannot add a bias"):
        pair(attn_implementation="eager")[1](ragged_batch(LENGTH)["input_ids"], torch.ones(3, 1, LENGTH, LENGTH).bool())
