"""A whole torch model as the kernel of a case."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Batch = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Model:
    """A torch model that launches kernels, for `Case(kernel=Model(...), args=(batches,))`.

    Each batch maps the module's keyword arguments to tensors. The module returns a tensor, or a tuple that starts with
    one. The case's output is `{"nki": tensor, "stock": tensor}`: each module's outputs, joined along the first axis.

    In simulation the modules run eagerly on the CPU. On a device they are built again in the SDK's environment and run
    under `torch.compile(backend="neuron")`, which is why a case names their builders and not the modules.
    """

    build: Callable[[], Any]
    """Returns the module that launches kernels, on the CPU, with the same weights every time."""
    stock: Callable[[], Any] | None = None
    """Returns the same module without the kernels."""
    unit: str = "items"
    """What one row of a batch is, for the metrics `<unit>_per_second_nki` and `<unit>_per_second_stock`."""

    @property
    def builders(self) -> dict[str, Callable[[], Any]]:
        return {"nki": self.build} | ({"stock": self.stock} if self.stock else {})

    def __call__(self, batches: Sequence[Batch]) -> dict[str, Any]:
        return {role: _run_eagerly(build(), batches) for role, build in self.builders.items()}


def _run_eagerly(module: Any, batches: Sequence[Batch]) -> Any:
    import torch

    module.eval()
    with torch.no_grad():
        outputs = [module(**{name: torch.as_tensor(value) for name, value in batch.items()}) for batch in batches]
    return torch.cat([output if torch.is_tensor(output) else output[0] for output in outputs])
