"""Whatever is done to a model, before or after it is patched, it gives the stock model's result or raises."""

import contextlib
import copy
import functools
import pickle

import pytest
import torch
from torch import nn
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrizations, prune
from transformers.models.bert import modeling_bert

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
        "output.forward has been replaced|does not compute",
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
        "apply_chunking_to_forward, which .* calls, has changed|does not compute",
    ),
    "registry": (register_values_as_attention, "ALL_ATTENTION_FUNCTIONS, which|does not compute"),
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


@pytest.mark.parametrize(("change", "cause"), CHANGES.values(), ids=CHANGES)
def test_a_change_after_compiling_is_not_hidden_by_the_graph(change, cause, undo):
    layer, x = pair()[1].bert.encoder.layer[-1], torch.randn(1, LENGTH, 64)
    graph = compiled(lambda x: layer(x))
    assert torch.equal(graph(x), layer(x))
    change(layer, undo)
    with pytest.raises(RuntimeError, match=cause):
        graph(x)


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
