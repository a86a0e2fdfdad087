"""Worker processes, time limits and clusters."""
