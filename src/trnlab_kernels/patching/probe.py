"""Whether a stock layer computes the formula of the fused blocks, found by running a copy of it on random weights."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from trnlab_kernels.patching.callees import callees_of
from trnlab_kernels.patching.classes import stock_class
from trnlab_kernels.patching.forward import Options, Parts, Rope, qkv_of, up_and_gate_of
from trnlab_kernels.patching.layouts import Layout

_BATCH, _LENGTH = 2, 12
_TOLERANCE = 0.01
"""Of normalised states. It leaves room for float32 matmuls that torch has been allowed to do in bfloat16."""


class _WatchedConfig:
    """Stands in for a config, and notes the keys that are read."""

    def __init__(self, config: Any, read: set[str]) -> None:
        self._config, self._read = config, read

    def __getattr__(self, key: str) -> Any:
        value = getattr(self._config, key, None)
        if not callable(value):
            self._read.add(key)
        return getattr(self._config, key)


@torch.no_grad()
def require_formula(layers: Mapping[nn.Module, Layout], options: Mapping[nn.Module, Options]) -> set[str]:
    """Returns the keys that the layers read from their configs.

    The copies are in float32 on the CPU, so the model's own weights, type and device do not matter. Code that is
    neither torch's nor transformers' also runs at the longest of `attn_lengths`, where a window or a scale would show.
    """
    read: set[str] = set()
    generator = torch.Generator().manual_seed(0)
    weights: dict[tuple[int, torch.Size], nn.Parameter] = {}  # the layers share them
    with torch.device("cpu"), torch.autocast("cpu", enabled=False):
        for layer, layout in layers.items():
            copied = {}
            for place, parameter in enumerate(itertools.chain(layer.parameters(), layer.buffers())):
                if (key := (place, parameter.shape)) not in weights:
                    weights[key] = _random_weight(parameter.shape, generator)
                copied[id(parameter)] = weights[key]
            twin = copy.deepcopy(layer, copied).eval()
            twin.__class__ = stock_class(layer)
            for state in map(vars, twin.modules()):
                if "config" in state:
                    state["config"] = _WatchedConfig(state["config"], read)
                if "chunk_size_feed_forward" in state:  # it only saves memory, and must divide the length
                    state["chunk_size_feed_forward"] = 0
            _compare(twin, layout, options[layer], _BATCH, _LENGTH, generator)
            if (longest := max(options[layer].attn_lengths, default=0)) > _LENGTH and not callees_of(layer).is_stock:
                _compare(twin, layout, options[layer], 1, longest, generator)
    return read


def _compare(
    layer: nn.Module, layout: Layout, options: Options, batch: int, length: int, generator: torch.Generator
) -> None:
    parts, name = layout.parts(layer), f"{options.patched.name} ({type(layer).__name__})"
    hidden = parts.output.out_features
    x = _normal((batch, length, hidden), generator)
    bias = torch.zeros((batch, 1, 1, length), dtype=torch.float32)
    bias[-1, ..., -3:] = torch.finfo(torch.float32).min
    angles = _normal((batch, length, hidden // options.heads // 2), generator).repeat(1, 1, 2)
    rope = (angles.cos(), angles.sin()) if layout.is_rotary(layer) else None
    try:
        error = (layout.call_stock(layer, x, bias, rope) - _formula(parts, options, x, bias, rope)).abs().max()
    except Exception as failure:
        raise ValueError(f"{name} cannot be called as a layer of its kind: {failure!r}") from failure
    if not error <= _TOLERANCE:
        raise ValueError(
            f"{name} does not compute what the fused blocks do: on {length} test tokens it is off by {error:.2g}"
        )


def _formula(parts: Parts, options: Options, x: Tensor, bias: Tensor, rope: Rope | None) -> Tensor:
    q, k, v = (functional.linear(x, *pair).unflatten(2, (options.heads, -1)).transpose(1, 2) for pair in qkv_of(parts))
    if rope is not None:
        q, k = _rotated(q, *rope), _rotated(k, *rope)
    context = (q @ k.mT / q.shape[-1] ** 0.5 + bias).softmax(dim=-1) @ v
    x = _norm(parts.attention_norm, x + _linear(parts.output, context.transpose(1, 2).flatten(2)))
    if parts.gated:
        up, gate = (functional.linear(x, weight) for weight in up_and_gate_of(parts))
        inner = torch.ops.aten.gelu(gate, approximate=options.approximate) * up
    else:
        inner = torch.ops.aten.gelu(_linear(parts.up[0], x), approximate=options.approximate)
    return _norm(parts.mlp_norm, x + _linear(parts.down, inner))


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=-1)
    return heads * cos[:, None] + torch.cat([-second, first], dim=-1) * sin[:, None]


def _linear(linear: nn.Linear, x: Tensor) -> Tensor:
    return functional.linear(x, linear.weight, linear.bias)


def _norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps)


def _random_weight(shape: torch.Size, generator: torch.Generator) -> nn.Parameter:
    """A matrix keeps the size of its input."""
    return nn.Parameter(_normal(shape, generator) / (shape[1] ** 0.5 if len(shape) == 2 else 1))


def _normal(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    return torch.randn(shape, generator=generator, dtype=torch.float32)
