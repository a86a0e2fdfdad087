"""`torch_neuronx.utils`."""

from trnlab.sim.state.environment import lnc_from_environment, target_from_environment

__all__ = ["get_logical_neuron_cores", "get_platform_target"]


def get_platform_target() -> str:
    return target_from_environment()


def get_logical_neuron_cores() -> str:
    return str(lnc_from_environment() or 1)
