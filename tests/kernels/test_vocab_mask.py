import pytest
import torch

from tests.kernels.edits import edited, run_case
from trnlab import sim
from trnlab_kernels import ops

sim.install()
from trnlab.suites import vocab_mask as suite  # noqa: E402

BOUNDS = {
    **suite.SHARDS,
    "nothing-owned": (5, 5, 3, 9, 9),
    "only-added": (0, 0, 4, 10, 20),
    "added-below-original": (100, 200, 1, 0, 50),
    "largest-in-floats": (2**23 - 4, 2**23 - 1, 0, 0, 0),
    "large-local-index": (0, 10, 2**24 + 1, 10, 20),
}


@pytest.mark.parametrize("lnc", ["1", "2"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("bounds", BOUNDS.values(), ids=BOUNDS)
def test_every_edge_is_exact(bounds, dtype, lnc, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", lnc)
    start, end, padding, added, last = bounds
    limits = torch.iinfo(dtype)
    near = [edge + step + high for edge in (start, end, added, last) for step in range(-2, 2) for high in (0, 2**32)]
    values = [x for x in (*near, limits.min, limits.max) if x <= limits.max]
    with sim.record() as launches:
        local, mask = ops.get_masked_input_and_mask(torch.tensor(values, dtype=dtype), *bounds)
    assert launches[0].findings == []
    assert (local.dtype, mask.dtype) == (dtype, torch.bool)
    owned = {x: x - start for x in values if start <= x < end}
    owned |= {x: end - start + padding + x - added for x in values if added <= x < last}
    assert local.tolist() == [owned.get(x, 0) for x in values]
    assert mask.tolist() == [x not in owned for x in values]


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (127,), (3, 43), (2, 70_001)])
def test_the_shards_lookups_add_up_to_the_whole_table(shape, monkeypatch):
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    generator = torch.Generator().manual_seed(0)
    table = torch.rand(1026, generator=generator)
    ids = torch.randint(1026, (*shape, 2), generator=generator)[..., 0]
    shards = {
        (0, 512, 0, 1010, 1026): torch.cat([table[:512], table[1010:]]),
        (512, 1010, 14, 1026, 1026): torch.cat([table[512:1010], torch.zeros(14)]),
    }
    total = torch.zeros(shape)
    for bounds, rows in shards.items():
        local, mask = ops.get_masked_input_and_mask(ids, *bounds)
        total += rows[local] * ~mask
    assert torch.equal(total, table[ids])


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ((5, 4, 0, 9, 9), "upwards"),
        ((0, 9, -1, 9, 9), "padding -1"),
        ((0, 9, 0, 8, 12), "overlap"),
        ((0, 2**31, 0, 0, 0), "limit"),
    ],
)
def test_bad_bounds_are_named(bounds, cause):
    with pytest.raises(ValueError, match=cause):
        ops.get_masked_input_and_mask(torch.zeros(3, dtype=torch.int32), *bounds)


def test_vllms_keywords_name_the_same_arguments():
    bounds = {"added_vocab_end_index": 400, "added_vocab_start_index": 300, "num_org_vocab_padding": 8}
    bounds |= {"org_vocab_end_index": 200, "org_vocab_start_index": 100}
    ids = torch.tensor([5, 150, 301, 400])
    graph = torch.compile(ops.get_masked_input_and_mask, backend="eager", fullgraph=True, dynamic=True)
    for op in (ops.get_masked_input_and_mask, graph):
        for local, mask in (op(input_=ids, **bounds), op(ids, **bounds)):
            assert (local.tolist(), mask.tolist()) == ([0, 50, 109, 0], [True, False, False, True])
    with pytest.raises(TypeError, match="both padding and num_org_vocab_padding"):
        ops.get_masked_input_and_mask(ids, padding=0, **bounds)


def test_float_ids_are_refused():
    with pytest.raises(TypeError, match="float32"):
        ops.get_masked_input_and_mask(torch.zeros(3), 0, 1, 0, 1, 1)


PLANTED = {
    "end-included": ("nl.less, (end - first) / 2,", "nl.less, (end - first) / 2 + 1,"),
    "padding-ignored": ("org_start + padding", "org_start"),
    "tail-dropped": ("if start + total * P_MAX < stop:", "if False:"),
    "high-word-ignored": ("operand1=-1.0", "operand1=0.0"),
    "floats-for-large-bounds": ("FLOAT_EXACT = 1 << 23", "FLOAT_EXACT = 1 << 32"),
}


@pytest.mark.parametrize("edit", [None, *PLANTED.values()], ids=["unchanged", *PLANTED])
def test_the_suite_catches_planted_bugs(edit, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "vocab_mask", edited(tmp_path, "vocab_mask", *filter(None, [edit])))
    statuses = {
        run_case(tmp_path, lambda rng, shard=shard: suite.shard.function(rng, (129,), shard, "int64")).status
        for shard in ("llama3", "past_float32")
    }
    assert statuses == {"passed"} if edit is None else "failed" in statuses
