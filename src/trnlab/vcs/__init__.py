"""What git knows of the code under test, and earlier commits to run."""

from trnlab.vcs.checkout import Checkout, describe, is_shallow, lineage, resolve, user
from trnlab.vcs.worktree import Worktree, worktree

__all__ = ["Checkout", "Worktree", "describe", "is_shallow", "lineage", "resolve", "user", "worktree"]
