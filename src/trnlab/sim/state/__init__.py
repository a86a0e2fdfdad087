"""The machine, its cores and their memory, and which bytes are defined."""
