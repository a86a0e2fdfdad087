"""Ways to turn a case into a result."""
