"""Pure functions from a result and its history to verdicts."""
