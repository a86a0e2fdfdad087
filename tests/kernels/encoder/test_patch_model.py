"""Patched models against themselves before the patch, in float32."""

import copy
import pickle
from collections import Counter

import pytest
import torch
import transformers

from tests.kernels.encoder.models import LAYERS, ROUNDING, assert_close, build, ragged_batch, states
from trnlab import sim
from trnlab_kernels import patch_model, unpatch_model

FAMILIES = {"gte": "gated_mlp_ln", "new": "gated_mlp_ln", "bert": "mlp_ln", "xlm-roberta": "mlp_ln"}
VARIANTS = [
    *((family, {}) for family in FAMILIES),
    ("gte", {"attn_implementation": "eager"}),
    ("new", {"pack_qkv": False}),
    ("bert", {"attn_implementation": "eager", "hidden_act": "gelu_new", "layer_norm_eps": 0.3}),
]


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


def counts(launches):
    return Counter(launch.name for launch in launches)


@pytest.mark.parametrize(("family", "options"), VARIANTS, ids=str)
def test_a_patched_model_computes_the_same_in_kernels(launches, family, options):
    model, batch = build(family, **options), ragged_batch(128)
    expected = states(model, batch)
    assert patch_model(model) == LAYERS
    assert_close(states(model, batch), expected)
    assert counts(launches) == {"ln": 1, "attn_block": LAYERS, "res_ln": LAYERS, FAMILIES[family]: LAYERS}


@pytest.mark.parametrize("family", FAMILIES)
def test_in_bfloat16_with_no_mask_at_a_listed_length_of_any_size(family):
    model, batch = build(family), {"input_ids": ragged_batch(37)["input_ids"]}
    expected = states(model, batch)
    patch_model(model, attn_lengths=[37])
    actual = states(model.bfloat16(), batch)
    assert actual.dtype == torch.bfloat16
    assert_close(actual, expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_padding_and_neighbours_change_no_bit_and_a_filler_row_stays_finite(family, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    model, batch = build(family), ragged_batch(128)
    patch_model(model)
    real = batch["attention_mask"][2].bool()
    other = ragged_batch(128)
    other["input_ids"][2, real] = batch["input_ids"][2, real]
    other["attention_mask"][0] = 0
    changed = states(model, other)
    assert torch.equal(changed[2, real], states(model, batch)[2, real])
    assert changed.isfinite().all()


@pytest.mark.parametrize("family", FAMILIES)
def test_another_length_uses_stock_attention_and_says_so(family):
    model, batch = build(family), ragged_batch(40)
    expected = states(model, batch)
    patch_model(model)
    with sim.record() as launches, pytest.warns(UserWarning, match="length 40 is not in attn_lengths"):
        assert_close(states(model, batch), expected)
    assert counts(launches) == {"ln": 1, "res_ln": LAYERS, FAMILIES[family]: LAYERS}


@pytest.mark.parametrize(("family", "options"), VARIANTS[:5], ids=str)
def test_padded_lengths_launch_the_kernels_of_the_next_listed_one(family, options):
    model, batches = build(family, **options), [ragged_batch(length) for length in (17, 149)]
    batches[0]["attention_mask"][1] = 0
    del batches[1]["attention_mask"]
    expected = [states(model, batch) for batch in batches]
    patch_model(model, [16, 150, 256], pad=True)
    for batch, stock in zip(batches, expected, strict=True):
        with sim.record() as launches:
            assert_close(states(model, batch), stock)
        assert counts(launches)["attn_block"] == LAYERS
        assert {launch.outputs.shape for launch in launches} == {(3 * 150, 64), (3, 256, 64)}


def test_padding_takes_a_mask_for_each_query_compiles_and_ends_at_the_longest_length():
    model, mask = build("bert"), torch.ones(3, 1, 9, 9).tril(-1).bool()
    batch, longer = {"input_ids": ragged_batch(9)["input_ids"], "attention_mask": mask}, ragged_batch(17)
    expected = states(model, batch), states(model, longer)
    patch_model(model, [16], pad=True)
    torch.compiler.reset()
    assert_close(torch.compile(model.base_model, backend="eager", fullgraph=True)(**batch)[0], expected[0])
    with pytest.warns(UserWarning, match="length 17 is not in attn_lengths.*attn_block$"):
        assert_close(states(model, longer), expected[1])
    with pytest.raises(TypeError, match="pad must be True or False"):
        patch_model(model, pad=128)


@pytest.mark.parametrize("family", FAMILIES)
def test_unpatching_gives_back_the_stock_model(family):
    model, batch = build(family), ragged_batch(16)
    expected, before = states(model, batch), [(type(module), set(vars(module))) for module in model.modules()]
    for _ in range(2):
        patch_model(model, [16])
    twin = pickle.loads(pickle.dumps(model))
    assert [unpatch_model(model), unpatch_model(model), unpatch_model(twin)] == [LAYERS, 0, LAYERS]
    assert [(type(module), set(vars(module))) for module in model.modules()] == before
    with sim.record() as launches:
        assert torch.equal(states(model, batch), expected)
        assert torch.equal(states(twin, batch), expected)
    assert launches == []


def test_a_wrapped_forward_is_not_unpatched_and_nor_is_the_rest():
    model = build("bert")
    patch_model(model)
    last = model.bert.encoder.layer[-1]
    last.forward = last.forward
    with pytest.raises(ValueError, match=r"bert.encoder.layer.1 has been replaced"):
        unpatch_model(model)
    del last.forward
    assert unpatch_model(model) == LAYERS


@pytest.mark.parametrize("family", FAMILIES)
def test_the_weights_stay_the_models_own_and_patching_twice_is_harmless(family):
    model, other, batch = build(family), build(family), ragged_batch(16)
    before = copy.deepcopy(model.state_dict())
    assert patch_model(model, attn_lengths=()) == patch_model(model, attn_lengths=[16]) == LAYERS
    with sim.record() as launches:
        own = states(model, batch)
    assert counts(launches) == {"ln": 1, "attn_block": LAYERS, "res_ln": LAYERS, FAMILIES[family]: LAYERS}
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    twin = pickle.loads(pickle.dumps(copy.deepcopy(model)))
    model.load_state_dict(other.state_dict())
    assert_close(states(model, batch), states(other, batch))
    assert torch.equal(states(twin, batch), own)


@pytest.mark.parametrize(("family", "length"), [*((family, 128) for family in FAMILIES), ("gte", 40)])
def test_a_patched_model_compiles_as_one_graph(family, length, recwarn):
    model, batch, traced = build(family).bfloat16(), ragged_batch(length), []

    def backend(graph, _):
        traced.append(Counter(str(node.target) for node in graph.graph.nodes if "trnlab_kernels" in str(node.target)))
        return graph

    patch_model(model)
    torch.compiler.reset()
    logits = torch.compile(model, backend=backend, fullgraph=True, dynamic=False)(**batch)[0]
    assert any("stock attention" in str(warning.message) for warning in recwarn) == (length == 40)
    with sim.record() as launches:
        assert torch.equal(logits, model(**batch)[0])
    assert traced == [{f"trnlab_kernels.{name}.default": count for name, count in counts(launches).items()}]
    assert counts(launches)["attn_block"] == (LAYERS if length == 128 else 0)


def with_last(family, name, module):
    """Only the last layer is unfit, so a patch that began before it checked would show."""
    model = build(family)
    model.set_submodule(name, module)
    return model


class Adapted(torch.nn.Linear):
    pass


REFUSED = {
    "model_type is 'distilbert'": lambda: build("distilbert"),
    "model_type is 'roformer'": lambda: build("roformer"),
    "Linear: it has no layer of GTE": lambda: torch.nn.Linear(2, 2),
    "hidden_act='relu'": lambda: build("bert", hidden_act="relu"),
    "hidden_act='quick_gelu'": lambda: build("gte", hidden_act="quick_gelu"),
    "is_decoder": lambda: build("xlm-roberta", is_decoder=True),
    "position_embedding_type is 'relative_key'": lambda: build("bert", position_embedding_type="relative_key"),
    "logn_attention_scale": lambda: build("new", logn_attention_scale=True),
    "unpad_inputs": lambda: build("new", unpad_inputs=True),
    "use_memory_efficient_attention": lambda: build("new", use_memory_efficient_attention=True),
    "the hidden size is 1088": lambda: build("bert", hidden_size=1088, num_hidden_layers=1, num_attention_heads=17),
    "the intermediate size is 4100": lambda: build("gte", intermediate_size=4100),
    "the head size is 160": lambda: build("bert", hidden_size=160, num_attention_heads=1),
    r"layer.1.mlp_ln \(RMSNorm\)": lambda: with_last("new", "new.encoder.layer.1.mlp_ln", torch.nn.RMSNorm(64)),
    r"o_proj \(Adapted\)": lambda: with_last("gte", "gte.layers.1.self_attn.o_proj", Adapted(64, 64)),
    "up_proj .* has a bias": lambda: with_last("gte", "gte.layers.1.mlp.up_proj", torch.nn.Linear(64, 160)),
    "embeddings.LayerNorm": lambda: with_last("bert", "bert.embeddings.LayerNorm", torch.nn.Identity()),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unsupported_model_is_refused_by_name_and_left_untouched(cause):
    model = REFUSED[cause]()
    before = [dict(vars(module)) for module in model.modules()]
    with pytest.raises(ValueError, match=cause):
        patch_model(model)
    assert [vars(module).keys() for module in model.modules()] == [attributes.keys() for attributes in before]


@pytest.mark.parametrize(("lengths", "cause"), [(128, "integers"), (["128"], "integers"), ([0], "0"), ([4096], "4096")])
def test_bad_lengths_are_named(lengths, cause):
    with pytest.raises((TypeError, ValueError), match=f"attn_lengths must .*{cause}"):
        patch_model(build("bert"), lengths)


@pytest.mark.parametrize("family", ["gte", "new", "bert"])
def test_attention_weights_are_refused_and_not_left_out(family):
    model = build(family, attn_implementation="eager")
    patch_model(model, [16])
    with pytest.raises(ValueError, match="does not support output_attentions"):
        model(**ragged_batch(16), output_attentions=True)


def test_training_and_masks_that_bias_the_scores_are_refused():
    model, batch = build("bert"), ragged_batch(16)
    patch_model(model, [16])
    with pytest.raises(ValueError, match="cannot add a bias"):
        model(input_ids=batch["input_ids"], attention_mask=torch.randn(3, 1, 16, 16))
    with pytest.raises(RuntimeError, match=r"call model.eval\(\)"):
        model.train()(**batch)


def test_a_mask_for_each_query_and_hidden_states_work_as_before():
    model, ids = build("bert"), ragged_batch(16)["input_ids"]
    batch = {"input_ids": ids, "attention_mask": torch.ones(3, 1, 16, 16).tril().bool(), "output_hidden_states": True}
    expected = torch.stack(model(**batch).hidden_states)
    patch_model(model, [16])
    assert_close(torch.stack(model(**batch).hidden_states), expected)


def test_real_weights_keep_their_scores():
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"needs {name}: {error}")
    passages = ["A spider walks on eight legs.", "The ferry to the island does not sail in winter or in a high wind."]
    batch = tokenizer(["How many legs has a spider?"] * 2, passages, padding=True, return_tensors="pt")
    expected = model(**batch).logits
    assert patch_model(model.bfloat16(), [batch["input_ids"].shape[1]]) == 6
    assert expected[0] > 5 > -5 > expected[1]
    torch.testing.assert_close(model(**batch).logits.float(), expected, rtol=2 * ROUNDING, atol=0)
