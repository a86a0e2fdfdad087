"""`torch.autocast` on a stand-in device, with the lists of operators that torch has for the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from trnlab.standins.pytorch.operators import operator, operators_of, untraced

_NARROWED = {
    *("addbmm", "addmm", "baddbmm", "bmm", "linalg_vecdot", "linear", "matmul", "mm", "prelu"),
    *("_convolution", "conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d"),
    *("conv_transpose3d", "scaled_dot_product_attention", "_native_multi_head_attention"),
}
_PROMOTED = {"cat", "stack", "index_copy"}
"""These take mixed types anyway. Every other operator that torch lists runs in float32."""


def register(key: str, device_type: str) -> list[torch.library.Library]:
    aten, rest = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    rest.fallback(torch.library.fallthrough_kernel, key)
    for name in operators_of("AutocastCPU"):
        if name.partition(".")[0] not in _PROMOTED:
            aten.impl(name, _casting(name, device_type), key)
    return [aten, rest]


def _casting(name: str, device_type: str) -> Callable[..., Any]:
    narrows = name.partition(".")[0] in _NARROWED

    def cast(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.device.type != device_type or not tensor.is_floating_point() or tensor.dtype is torch.float64:
            return tensor
        return tensor.to(torch.get_autocast_dtype(device_type) if narrows else torch.float32)

    @untraced
    def run(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, cast, (args, kwargs))
        with torch._C._DisableAutocast():
            return operator(name)(*args, **kwargs)

    return run
