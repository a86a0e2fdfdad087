"""What may leave the machine: which of the user's files, and which text."""
