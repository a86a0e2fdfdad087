"""PyTorch devices whose memory is the host's, and the way from their tensors and graphs to the simulator."""
