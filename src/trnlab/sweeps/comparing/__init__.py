"""`trnlab compare`: two sweeps, two commits, or two kernels of one sweep."""
