"""`torch_neuronx`."""

from trnlab.standins.distributions import VERSIONS
from trnlab.standins.packages.neuron_device import (
    Event,
    Stream,
    current_device,
    current_stream,
    default_stream,
    device,
    device_count,
    empty_cache,
    set_device,
    stream,
    synchronize,
)
from trnlab.standins.packages.nki_hop import nki_op, wrap_nki

__all__ = [
    "Event",
    "Stream",
    "__version__",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "nki_op",
    "set_device",
    "stream",
    "synchronize",
    "wrap_nki",
]
__version__ = VERSIONS["torch_neuronx"]
