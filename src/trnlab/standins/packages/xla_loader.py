"""`torch_xla.distributed.parallel_loader`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from trnlab.standins.packages.xla import sync

__all__ = ["MpDeviceLoader"]


class MpDeviceLoader:
    """Moves each batch to the device, and ends a step after each few. Nothing is fetched ahead."""

    def __init__(
        self,
        loader: Any,
        device: torch.device,
        batchdim: int = 0,
        batches_per_execution: int = 1,
        loader_prefetch_size: int = 16,
        device_prefetch_size: int = 8,
        host_to_device_transfer_threads: int = 1,
    ) -> None:
        self._loader, self._device, self._batches_per_step = loader, device, batches_per_execution

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for count, batch in enumerate(self._loader, 1):
            yield tree_map_only(torch.Tensor, lambda tensor: tensor.to(self._device), batch)
            if count % self._batches_per_step == 0:
                sync()
        sync()
