"""`torch_xla.distributed.parallel_loader`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from trnlab.standins.packages.xla import sync

__all__ = ["MpDeviceLoader"]


class MpDeviceLoader:
    """Moves each batch to the device, and ends a step after each."""

    def __init__(self, loader: Any, device: torch.device) -> None:
        self._loader, self._device = loader, device

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for batch in self._loader:
            yield tree_map_only(torch.Tensor, lambda tensor: tensor.to(self._device), batch)
            sync()
