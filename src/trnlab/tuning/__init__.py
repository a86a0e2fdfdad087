"""`trnlab tune`: the best settings of the cases that have a space."""
