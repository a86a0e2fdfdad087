"""The instructions: for each, its rules, its semantics and its work."""
