"""Tensors: allocation, views and addressing."""
