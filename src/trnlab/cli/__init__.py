"""The `trnlab` command."""
