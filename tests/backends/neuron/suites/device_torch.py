"""A user's suite with torch formulas and a model."""

import sys
from functools import partial

import nki
import nki.language as nl
import numpy as np
import torch
from device_helpers import apply, load, store

import trnlab


@nki.jit
def twice(x):
    return store(apply(load(x), nl.multiply, 2.0))


def launch_twice(x: torch.Tensor) -> torch.Tensor:
    return twice(x)


if torch_neuronx := sys.modules.get("torch_neuronx"):
    twice_op = torch_neuronx.nki_op("demo::twice", {}, fake_fn=torch.empty_like)(launch_twice)
else:
    twice_op = torch.library.custom_op("demo::twice", launch_twice, mutates_args=())


class Network(torch.nn.Module):
    def __init__(self, patched_layers):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(16, dtype=torch.bfloat16))
        self.patched_layers = patched_layers

    def forward(self, x):
        for layer in range(2):
            x = twice_op(x) if layer < self.patched_layers else 2 * x
        return (x * self.weight,)


def case(rng, formula):
    x, unused = (rng.integers(1, 50, (8, 16)).astype("bfloat16") for _ in range(2))
    return trnlab.Case(
        kernel=lambda unused, x: twice(x),
        args=(unused, x),
        reference=lambda unused, x: x + x,
        torch_reference=formula,
        warmup=2,
        iterations=10,
    )


@trnlab.sweep()
def one_graph(rng):
    return case(rng, lambda unused, x: 2 * x + 0 * unused)


@trnlab.sweep()
def long_sort(rng):
    """Whole for torch, but not for the Neuron backend."""
    return case(rng, lambda unused, x: 2 * x + 0 * unused.repeat(1, 1025).sort(dim=1).values[:, :1])


@trnlab.sweep()
def two_graphs(rng):
    def formula(unused, x):
        half = x / 2
        torch._dynamo.graph_break()
        return 4 * half

    return case(rng, formula)


@trnlab.sweep(fault=["none", "inexact", "nan", "shape", "absent"])
def formulas(rng, fault):
    choices = {
        "none": lambda unused, x: 2 * x,
        "inexact": lambda unused, x: 2 * x + 1,
        "nan": lambda unused, x: x * float("nan"),
        "shape": lambda unused, x: 2 * x[:1],
    }
    return case(rng, choices.get(fault))


@trnlab.sweep(patched_layers=[2])
def model(rng, patched_layers):
    return model_case(rng, patched_layers, stock=partial(Network, 0))


@trnlab.sweep(patched_layers=[2, 1])
def alone(rng, patched_layers):
    return model_case(rng, patched_layers, stock=None)


def model_case(rng, patched_layers, stock):
    batches = [{"x": torch.from_numpy(rng.integers(1, 4, (4, 16))).bfloat16()} for _ in range(3)]
    expected = 4 * np.arange(16) * torch.cat([batch["x"] for batch in batches]).float().numpy()

    def check(output, batches):
        errors = {f"max_abs_err_{role}": abs(output[role].float().numpy() - expected).max() for role in output}
        assert not any(errors.values())
        return errors

    return trnlab.Case(
        kernel=trnlab.Model(build=partial(Network, patched_layers), stock=stock, unit="pairs"),
        args=(batches,),
        check=check,
        min_launches={"twice": 2 * len(batches)},
        warmup=1,
        iterations=5,
    )
