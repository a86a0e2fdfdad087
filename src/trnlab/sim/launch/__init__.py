"""Kernels and their launches: arguments in, the cores run, outputs and a trace out."""
