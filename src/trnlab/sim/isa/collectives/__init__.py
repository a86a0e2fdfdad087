"""`nki.collectives`: transfers and reductions between the ranks of a launch."""
