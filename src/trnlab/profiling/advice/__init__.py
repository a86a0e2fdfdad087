"""Advice: each rule finds a cost that a kernel's author can remove, and the trace is scheduled again without it."""
