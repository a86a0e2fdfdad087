"""Tensors are found, and copied, wherever an argument or an output keeps them."""

from collections import OrderedDict, UserDict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
import torch

import trnlab
from trnlab import sim
from trnlab.cases.arrays import copy_inputs, flatten, input_arrays
from trnlab.sim import nki
from trnlab.sim.launch.host import to_numpy, to_torch

nisa, nl = nki.isa, nki.language


class Box(nl.NKIObject):
    x: object


@dataclass(frozen=True, slots=True)
class Slotted:
    x: object


class Plain:
    def __init__(self, x):
        self.x, self.me = x, self


class PlainWithSlots:
    __slots__ = ("unset", "x")

    def __init__(self, x):
        self.x = x


def attribute(box):
    return box.x


def item(box):
    return box["x"]


WRAPPERS = {
    "NKIObject": (Box, attribute),
    "dataclass with slots": (Slotted, attribute),
    "namespace": (lambda x: SimpleNamespace(x=x), attribute),
    "plain class": (Plain, attribute),
    "plain class with slots": (PlainWithSlots, attribute),
    "named tuple": (namedtuple("Pair", "x"), attribute),
    "ordered dict": (lambda x: OrderedDict(x=x), item),
    "user dict": (lambda x: UserDict(x=x), item),
    "read-only mapping": (lambda x: MappingProxyType({"x": x}), item),
    "nested": (lambda x: Box(({"x": Slotted(x)},)), lambda box: box.x[0]["x"].x),
}


@nki.jit
def triple_in_place(x):
    nl.store(x, nl.multiply(nl.load(x), 3.0))
    return x


@pytest.mark.parametrize(("factor", "status"), [(1, "failed"), (3, "passed")])
@pytest.mark.parametrize("name", WRAPPERS)
def test_the_reference_never_sees_what_the_kernel_wrote(run, name, factor, status):
    wrap, unwrap = WRAPPERS[name]

    def case(rng):
        return trnlab.Case(
            kernel=lambda box: triple_in_place(unwrap(box)),
            args=(wrap(rng.standard_normal((8, 8)).astype(np.float32)),),
            reference=lambda box: factor * unwrap(box),
        )

    assert run(case).status == status


def test_a_kernel_takes_and_returns_objects_with_tensors():
    launch = sim.run(lambda box: Box(triple_in_place(box.x.x)), (Box(Slotted(np.ones((2, 2), np.float32))),))
    assert {name: array.tolist() for name, array in flatten(launch.outputs).items()} == {"output.x": [[3, 3], [3, 3]]}
    assert list(launch.trace.outputs) == ["output.x"]


def test_copies_keep_what_was_shared_and_objects_may_refer_to_themselves():
    box, model = Box(np.ones(2)), torch.nn.Linear(1, 1)
    box.parent = box
    case = trnlab.Case(kernel=triple_in_place, args=(box, box, box.x, model, np), reference=abs)
    (first, second, array, *rest), _ = copy_inputs(case)
    assert first is second is first.parent is not box
    assert first.x is array is not box.x
    assert rest == [model, np]
    assert list(input_arrays(case)) == ["args[0].x", "args[1].x", "args[2]"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2", "float8_e4m3fn", "int64", "bool"])
def test_a_tensor_and_its_array_share_their_type_and_memory(dtype):
    tensor = torch.tensor([[1, 0], [1, 1]]).to(getattr(torch, dtype)).T
    array = to_numpy(tensor)
    assert (array.dtype.name, array.astype(float).tolist()) == (dtype, [[1, 1], [0, 1]])
    assert (to_torch(array).dtype, to_torch(array).data_ptr()) == (tensor.dtype, tensor.data_ptr())
    assert to_torch(array[::-1]).float().tolist() == [[0, 1], [1, 1]]
