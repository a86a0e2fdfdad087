"""What git knows of the code under test, and earlier commits to run."""

from trnlab.vcs.checkout import (
    Checkout,
    commits_touching,
    deleted_since,
    describe,
    files_at,
    has_edits,
    is_shallow,
    merged_head,
    resolve,
    user,
)
from trnlab.vcs.lineage import branches, commits, known_commits, lineage, remote_branches
from trnlab.vcs.repository import Kinship, Origin, Repository
from trnlab.vcs.tree import Tree
from trnlab.vcs.worktree import Worktree, remove_abandoned_worktrees, worktree

__all__ = [
    "Checkout",
    "Kinship",
    "Origin",
    "Repository",
    "Tree",
    "Worktree",
    "branches",
    "commits",
    "commits_touching",
    "deleted_since",
    "describe",
    "files_at",
    "has_edits",
    "is_shallow",
    "known_commits",
    "lineage",
    "merged_head",
    "remote_branches",
    "remove_abandoned_worktrees",
    "resolve",
    "user",
    "worktree",
]
