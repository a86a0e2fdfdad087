"""`torch_xla.runtime`, for one process with one device."""

__all__ = [
    "addressable_device_count",
    "device_type",
    "global_device_count",
    "global_ordinal",
    "global_runtime_device_count",
    "is_spmd",
    "local_ordinal",
    "process_count",
    "process_index",
    "world_size",
]


def device_type() -> str:
    return "NEURON"


def is_spmd() -> bool:
    return False


def world_size() -> int:
    return 1


def global_ordinal() -> int:
    return 0


addressable_device_count = global_device_count = global_runtime_device_count = process_count = world_size
local_ordinal = process_index = global_ordinal
