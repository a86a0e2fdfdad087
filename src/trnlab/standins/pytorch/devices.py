"""Adds the devices "neuron" and "xla" to torch."""

from __future__ import annotations

import ctypes
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.sim.launch.kernel import adapters
from trnlab.standins import importing
from trnlab.standins.pytorch import accelerator, autocast, operators
from trnlab.standins.pytorch.launches import TorchAdapter
from trnlab.standins.pytorch.memory import DEVICE_TYPES, device_storage, host_storage

_XLA, _PRIVATE_USE = 9, 20
"""In `c10::DeviceType`."""
_GUARDS = "_ZN3c104impl26device_guard_impl_registryE"
_kept: list[Any] = []


def add_neuron() -> None:
    """As torch's PrivateUse1 device, which is also what torch-neuronx makes it."""
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise UnfitEnvironmentError(
            f"torch was imported before trnlab, and has loaded the device {taken!r}, which leaves no room for the "
            "simulated one: set TORCH_DEVICE_BACKEND_AUTOLOAD=0"
        )
    _setup_privateuseone_for_python_backend("neuron", importing.detached("torch_neuronx.neuron"))
    _kept.extend([*operators.register("PrivateUse1"), *autocast.register("AutocastPrivateUse1", "neuron")])
    # On the caller's thread, a backward pass can stop at a kernel's breakpoint, and ends before Python does.
    torch.autograd.set_multithreading_enabled(False)
    _support_storages()
    _kept.extend([*accelerator.register(), _keep_parameters()])
    adapters.append(TorchAdapter())


def add_xla(package: ModuleType) -> None:
    """Torch has this device's name and dispatch keys built in, and leaves the rest to torch_xla."""
    if not hasattr(torch, "xla"):
        _add_xla_guard()
        torch._register_device_module("xla", package)
        _kept.extend([*operators.register("XLA"), *autocast.register("AutocastXLA", "xla")])


class _XlaGuard(torch._C._acc.DeviceGuard):
    def type_(self) -> Any:
        return torch._C._autograd.DeviceType.XLA


def _add_xla_guard() -> None:
    """Torch takes a device guard from Python only for PrivateUse1, so this one is moved from there in torch's table."""
    try:
        library = next((Path(torch.__file__).parent / "lib").glob("libc10.*"))
        guards = (ctypes.c_void_p * (_PRIVATE_USE + 1)).in_dll(ctypes.CDLL(str(library)), _GUARDS)
    except (StopIteration, OSError, ValueError) as error:
        raise ImportError(f"trnlab cannot add the device xla to this build of torch {torch.__version__}") from error
    neurons, guards[_PRIVATE_USE] = guards[_PRIVATE_USE], None
    try:
        torch._C._acc.register_python_privateuseone_device_guard(_XlaGuard())
        guards[_XLA] = guards[_PRIVATE_USE]
    finally:
        guards[_PRIVATE_USE] = neurons


def _keep_parameters() -> torch.library.Library:
    """`Module.to("neuron")` would make new parameters, which unties weights and leaves an optimiser the old ones.

    On "xla" it does, as torch_xla documents.
    """

    @operators.untraced
    def can_take_data(*tensors: torch.Tensor) -> bool:
        if all(each.device.type in ("cpu", "neuron") and each.layout is torch.strided for each in tensors):
            return True
        return bool(torch.ops.aten._has_compatible_shallow_copy_type.default.decompose(*tensors))

    aten = torch.library.Library("aten", "IMPL")
    for key in "PrivateUse1", "AutogradPrivateUse1":
        aten.impl("_has_compatible_shallow_copy_type", can_take_data, key)
    return aten


def _support_storages() -> None:
    """`torch.load` and `copy.deepcopy` would ask the device for an allocator, which Python cannot give to torch."""

    def restore(storage: Any, location: str) -> torch.UntypedStorage | None:
        return device_storage(storage, torch.device(location)) if location.partition(":")[0] in DEVICE_TYPES else None

    def clone(storage: torch.UntypedStorage) -> torch.UntypedStorage:
        if storage.device.type not in DEVICE_TYPES:
            return torchs_clone(storage)
        return device_storage(host_storage(storage).clone(), storage.device)

    torch.serialization.register_package(0, lambda storage: None, restore)
    torchs_clone = torch.UntypedStorage.clone
    torch.UntypedStorage.clone = clone  # type: ignore[method-assign, assignment]
