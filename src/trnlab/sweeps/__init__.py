"""A sweep from start to end: plan, run, gate, record and report. The commands and the Python API both come here."""
