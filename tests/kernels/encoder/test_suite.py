"""The encoder suite, on models small enough to be scored many times."""

import dataclasses
import json
import runpy
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

import trnlab
import trnlab_kernels.encoder
from tests.backends.neuron.running import toolkit_of
from tests.kernels.edits import edited, run_case
from tests.kernels.encoder import modeling_new
from tests.kernels.encoder.models import LAYERS, SIZES, build, ragged_batch
from trnlab.backends.neuron.backend import Neuron
from trnlab.cases.task import Task
from trnlab.execution.jobs import launch_settings
from trnlab.suites import encoder as suite
from trnlab.suites.encoder import gates, rerankers, scoring
from trnlab.suites.encoder.text import TOPICS
from trnlab_kernels.patching import layouts
from trnlab_kernels.patching.classes import stock_class

LENGTH, BATCH = 48, 16
BATCHES = 64 // BATCH + 1
SMALL = rerankers.RandomGte(LAYERS, heads=1)
LOGGED = {"lnc", "L", "bs", "pairs", "layers_patched", "padding_isolated", "traced_ops"} | {
    f"{figure}_{role}" for figure in ("pearson", "top1", "max_abs_err") for role in ("stock", "nki")
}


def small_case(attn_lengths=(LENGTH,), size=BATCH, on_device=False):
    return scoring.reranking_case(np.random.default_rng(0), SMALL, LENGTH, size, attn_lengths, on_device)


@pytest.fixture(scope="module")
def case():
    return small_case()


def test_a_case_passes_and_logs_its_figures(tmp_path):
    result = run_case(tmp_path, lambda _: small_case(size=21), lnc=2)
    assert (result.status, result.findings) == ("passed", []), result.message
    assert result.metrics.keys() >= LOGGED
    assert [result.metrics[name] for name in ("lnc", "L", "bs", "pairs", "layers_patched")] == [2, LENGTH, 21, 63, 2]
    assert result.metrics["estimated_batch_us"] == pytest.approx(result.metrics["estimated_latency_us"] / 4)
    assert json.loads(result.details["traced_ops"]) == {"attn_block": 8, "gated_mlp_ln": 8, "ln": 4, "res_ln": 8}
    shortest, longest = json.loads(result.details["real_len"])
    assert shortest < longest == LENGTH
    assert "random weights" in result.details["model"]


PLANTED = {
    "wrong-scale": ("attention", "block.size**-0.5", "block.size**-0.48", "Pearson"),
    "padding-seen": ("heads", "_MASKED = -3.0e38", "_MASKED = 0.0", "Pearson"),
    "rotated-backwards": ("heads", "nl.multiply, -1.0", "nl.multiply, 1.0", "Pearson"),
    "tail-tile-dropped": ("tiles", "range(left_sb.shape[1])", "range(max(1, left_sb.shape[1] - 1))", "Pearson"),
    "mask-off-by-one": ("attention", "start = sequence * rows", "start = (sequence ^ 1) * rows", "other neighbours"),
    "gate-and-up-swapped": ("mlp", "[gate_weight, up_weight]", "[up_weight, gate_weight]", "a score is off by"),
}


@pytest.mark.parametrize(("module", "old", "new", "gate"), PLANTED.values(), ids=PLANTED)
def test_planted_bugs_are_caught(case, module, old, new, gate, tmp_path, monkeypatch):
    for name in ("tiles", "heads", "norm", "mlp", "attention"):
        copy = edited(tmp_path, name, *[(old, new)] * (name == module), package=trnlab_kernels.encoder)
        monkeypatch.setitem(sys.modules, f"trnlab_kernels.encoder.{name}", copy)
    result = run_case(tmp_path, lambda _: case)
    assert result.status == "failed"
    assert gate in result.message


def test_a_layer_that_silently_stays_stock_fails(case, tmp_path, monkeypatch):
    patched = layouts._gte_forward

    def sometimes(layer, *args, **kwargs):
        calls.append(layer)
        return (patched if len(calls) > 1 else stock_class(layer).forward)(layer, *args, **kwargs)

    calls = []
    monkeypatch.setattr(layouts, "_gte_forward", sometimes)
    result = run_case(tmp_path, lambda _: case)
    assert result.status == "failed"
    for op in ("attn_block", "gated_mlp_ln"):
        assert f"{op} was launched 9 times, but at least 10 are required" in result.message


@pytest.mark.filterwarnings("ignore:length 48 is not in attn_lengths")
def test_a_length_outside_the_list_passes_and_is_reported(tmp_path):
    result = run_case(tmp_path, lambda _: small_case(attn_lengths=(128,)))
    assert (result.status, result.details["attention"]) == ("passed", "stock: 48 is not in attn_lengths")
    assert "attn_block" not in result.details["traced_ops"]


def scores_with(**changes):
    """The reference has a spread of about 1, and its first query's two best passages are 0.004 apart."""
    reference = np.random.default_rng(0).standard_normal(64)
    reference[:2] = 2.004, 2
    nki = np.append(reference, reference[0]) + changes.get("offset", 0)
    nki[:64] += changes.get("noise", 0) * np.sin(np.arange(64) * 2.1) * (np.arange(64) > 1)
    nki[1] += changes.get("runner_up", 0)
    nki[64] = np.nextafter(nki[64], np.inf) if changes.get("leak") else nki[64]
    return reference, reference, nki


@pytest.mark.parametrize(
    ("changes", "gate"),
    [
        ({"noise": 0.03}, "Pearson"),
        ({"offset": 0.1}, "a score is off by 0.1"),
        ({"runner_up": 0.005}, "top-1 agreement is 88%"),
        ({"leak": True}, "other neighbours"),
    ],
)
def test_each_gate_fails_alone(changes, gate):
    assert gates.judge_scores(*scores_with())["failures"] == []
    (failure,) = gates.judge_scores(*scores_with(**changes))["failures"]
    assert gate in failure


def test_the_random_weights_make_attention_and_scores_vary(case):
    model, batch = SMALL.load(torch.float32), case.args[0][0]
    model.set_attn_implementation("eager")
    with torch.no_grad():
        output = model(**batch, output_attentions=True)
    uniform = 1 / batch["attention_mask"].sum(dim=1)
    for weights in output.attentions:
        assert (weights.amax(dim=-1).mean(dim=(1, 2)) > 3 * uniform).all()
    assert output.logits.std() > 0.5


def save_tokenizer(folder):
    splitter = tokenizers.pre_tokenizers.Whitespace()
    text = " ".join(sentence for topic in TOPICS for sentence in (topic.query, topic.answer, *topic.related))
    words = ["?", "<pad>", *sorted({word for word, _ in splitter.pre_tokenize_str(text)} - {"?"})]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = splitter
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """A model and its folder, laid out as GTE's is on the hub. Importing its code leaves a mark."""
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    model, folder = build("new"), tmp_path / "my model"
    save_tokenizer(folder)
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    code = {"AutoConfig": "NewConfig", "AutoModelForSequenceClassification": "NewForSequenceClassification"}
    config = SIZES | {"model_type": "new", "rope_theta": 20_000, "rope_scaling": {"type": "ntk", "factor": 8.0}}
    config |= {"auto_map": {auto: f"modeling.{name}" for auto, name in code.items()}}
    (folder / "config.json").write_text(json.dumps(config))
    shutil.copy(modeling_new.__file__, folder / "modeling.py")
    with (folder / "modeling.py").open("a") as file:
        file.write(f"open({str(folder / 'imported')!r}, 'w').close()\n")
    return model, folder


@pytest.mark.parametrize(("allowed", "family"), [(False, "Gte"), (True, "New")])
def test_remote_code_runs_only_when_allowed_and_both_ways_score_alike(checkpoint, allowed, family):
    (original, folder), batch = checkpoint, ragged_batch(300)
    reranker = rerankers.Pretrained(str(folder), trust_remote_code=allowed)
    loaded = reranker.load(torch.float32)
    assert reranker.encode([("Why", "Bread dough")], 8)["attention_mask"].tolist() == [[1] * 3 + [0] * 5]
    assert (type(loaded).__name__, (folder / "imported").exists()) == (f"{family}ForSequenceClassification", allowed)
    torch.testing.assert_close(loaded(**batch)[0], original(**batch)[0])


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def suite_in(folder, monkeypatch, table="", **variables):
    """The suite's globals, as imported in a project with this `[tool.trnlab.encoder]`."""
    (folder / "pyproject.toml").write_text(f"[tool.trnlab.encoder]\n{table}")
    monkeypatch.chdir(folder)
    for name in ("GTE_TEST_MODEL", "GTE_ATTN_LENGTHS", "TRNLAB_ON_DEVICE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(folder / "empty cache"))
    return runpy.run_path(suite.__file__)


def run_reranker(folder, names):
    sweep = names["reranker"]
    return run_case(folder, lambda rng: sweep.function(rng, **sweep.rows[0].values))


@pytest.mark.parametrize(
    ("table", "variables", "status", "name"),
    [
        ("", {}, "skipped", suite.GTE),
        ('model = "some/reranker"', {}, "error", "some/reranker"),
        ('model = "some/reranker"', {"GTE_TEST_MODEL": suite.GTE}, "error", suite.GTE),
    ],
)
def test_a_model_that_cannot_be_had_is_a_skip_unless_named(table, variables, status, name, tmp_path, monkeypatch):
    result = run_reranker(tmp_path, suite_in(tmp_path, monkeypatch, table, **variables))
    assert result.status == status
    assert f"{name} cannot be loaded" in result.message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_hidden_layers": 3}, "lacks 16 weights"),
        ({"unpad_inputs": True}, "unpad_inputs is True"),
        ({"rope_scaling": {"type": "ntk", "factor": 8.0, "mixed_b": 0.6}}, "rope_scaling"),
        ({"model_type": "another"}, "trust_remote_code"),
    ],
)
def test_an_unfit_checkpoint_is_an_error_even_if_not_named(checkpoint, changes, cause, tmp_path, monkeypatch):
    _, folder = checkpoint
    edit_config(folder, **changes)
    reranker = suite_in(tmp_path, monkeypatch)["reranker"]
    result = run_case(tmp_path, lambda rng: reranker.function(rng, str(folder), LENGTH, BATCH))
    assert (result.status, (folder / "imported").exists()) == ("error", False)
    assert cause in result.message


def test_the_settings_reach_the_case(checkpoint, tmp_path, monkeypatch):
    table = 'model = "my model"\ntrust-remote-code = true\nattn-lengths = [48]'
    reranker = suite_in(tmp_path, monkeypatch, table)["reranker"]
    monkeypatch.chdir(checkpoint[1])  # the folder is relative to the pyproject.toml
    case = reranker.function(np.random.default_rng(0), reranker.rows[0].values["model"], LENGTH, BATCH)
    assert type(case.kernel.build()).__name__ == "NewForSequenceClassification"
    assert case.min_launches == {"attn_block": LAYERS * BATCHES, "gated_mlp_ln": LAYERS * BATCHES, "ln": BATCHES}


def test_a_bert_needs_its_own_mlp_and_skips_lengths_past_its_positions(tmp_path):
    build("bert", max_position_embeddings=LENGTH).save_pretrained(tmp_path)
    save_tokenizer(tmp_path)
    rng, reranker = np.random.default_rng(0), rerankers.Pretrained(str(tmp_path))
    case = scoring.reranking_case(rng, reranker, LENGTH, BATCH, (), on_device=False)
    assert case.min_launches == {"mlp_ln": LAYERS * BATCHES, "ln": BATCHES}
    with pytest.raises(trnlab.Skip, match="at most 48 tokens"):
        scoring.reranking_case(rng, reranker, LENGTH + 1, BATCH, (), on_device=False)


@pytest.mark.parametrize(
    ("variables", "shapes"), [({}, 0), ({"GTE_TEST_MODEL": "a/b"}, 1), ({"TRNLAB_ON_DEVICE": "1"}, 5)]
)
def test_the_checkpoint_runs_by_default_only_on_a_device_or_when_named(variables, shapes, tmp_path, monkeypatch):
    rows = suite_in(tmp_path, monkeypatch, **variables)["reranker"].rows
    assert [(row.values["L"], row.values["bs"]) for row in rows] == [
        (256, 32),
        (128, 32),
        (512, 3),
        (1024, 8),
        (768, 3),
    ]
    assert sum(not row.full_only for row in rows) == shapes


def test_on_a_device_both_models_are_compiled_whole_gated_timed_and_profiled(sdk, tmp_path):
    task = Task(source="s", suite="s", case="s/f", params={}, lnc=2, target="trn2", seed=0)
    with launch_settings(task.lnc, task.target):
        case = dataclasses.replace(small_case(on_device=True), warmup=3, iterations=2)
        result = Neuron(toolkit_of(sdk), timeout_s=280).run(case, task, tmp_path)
    assert (result.status, result.findings) == ("passed", []), result.message
    assert [event["fullgraph"] for event in sdk.events("torch-compile")] == [True, True]
    assert json.loads(result.details["traced_ops"]) == {"attn_block": 10, "gated_mlp_ln": 10, "ln": 5, "res_ln": 10}
    assert result.metrics.keys() >= LOGGED | {"pairs_per_second_nki", "pairs_per_second_stock", "model_estimate_us"}
    assert len(result.samples["host_latency"]) == 2
    kept = {(name.partition("/")[0], name.rpartition(".")[2]) for name in result.artifacts}
    assert {(role, kind) for role in ("nki", "stock") for kind in ("neff", "ntff")} <= kept
