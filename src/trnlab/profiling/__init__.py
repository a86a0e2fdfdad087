"""From a trace to why it takes the time that it does, and to what would make it faster. All of it is estimated."""

from trnlab.profiling.launch import profile
from trnlab.profiling.results import Idle, Memory, PathCall, PathLine, Profile, TileGroup, Tip, Track

__all__ = ["Idle", "Memory", "PathCall", "PathLine", "Profile", "TileGroup", "Tip", "Track", "profile"]
