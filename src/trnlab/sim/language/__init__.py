"""The functions of `nki.language`, built from the instructions."""
