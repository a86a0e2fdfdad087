"""The bundled sweeps, written with the public API alone."""
