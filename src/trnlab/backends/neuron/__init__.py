"""Kernels on a Neuron device. The SDK is never imported here: it runs in `stages`, in environments of its own."""

import os

ON_DEVICE_VARIABLE = "TRNLAB_ON_DEVICE"


def on_device() -> bool:
    """Whether cases are being built for a Neuron device, for a suite whose defaults differ there."""
    return ON_DEVICE_VARIABLE in os.environ
