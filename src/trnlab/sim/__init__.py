"""NKI on a CPU."""
