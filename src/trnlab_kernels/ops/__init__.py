"""The kernels as functions of torch tensors, on a Neuron device or, with the simulator installed, on the CPU."""
