"""Cases, sweeps, their results and their accuracy."""
