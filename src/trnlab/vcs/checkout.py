"""The state of a checkout. A sweep needs a handful of git calls, a case none."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trnlab.cases.errors import UsageError
from trnlab.vcs.git import GitError, ask, git, names

GENERATED = frozenset({"mlruns", "__pycache__"})
"""Every run changes these folders, so they make no tree dirty even if someone committed them."""
CI_BRANCH = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH", "BRANCH_NAME")
"""CI systems check out a detached head, and name the branch in one of these."""
CI_COMMIT = ("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT")


@dataclass(frozen=True)
class Checkout:
    root: Path
    commit: str
    branch: str
    """Empty on a detached head, unless CI names the branch."""
    edited: bool
    """Whether tracked files differ from the commit."""
    commit_time: float
    author_time: float
    """It stays the same when the commit is amended or rebased."""
    subject: str


def describe(folder: Path) -> Checkout | None:
    """The checkout that holds `folder`. None outside git, and before the first commit."""
    try:
        root = Path(git(folder, "rev-parse", "--show-toplevel"))
        head = git(root, "log", "-1", "--no-show-signature", "--format=%H %ct %at %s")
    except GitError as error:
        if "dubious ownership" in str(error):
            warnings.warn(f"git refuses this checkout, so baselines ignore branches: {error}", stacklevel=2)
        return None
    commit, time, author_time, subject = head.split(" ", 3)
    branch = git(root, "branch", "--show-current") or _ci_branch(commit)
    return Checkout(root, commit, branch, has_edits(root), int(time), int(author_time), subject)


def user(folder: Path) -> str:
    """Git's user, if there is one."""
    name, email = ask(folder, "config", "user.name"), ask(folder, "config", "user.email")
    return f"{name} <{email}>" if name and email else name or email or ""


def is_shallow(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--is-shallow-repository") == "true"


def _ci_branch(commit: str) -> str:
    if commit not in map(os.environ.get, CI_COMMIT):
        return ""
    return next(filter(None, map(os.environ.get, CI_BRANCH)), "")


def has_edits(root: Path) -> bool:
    """Whether a tracked file or a submodule differs from HEAD. An untracked file counts only once a sweep reads it."""
    entries = names(
        root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=untracked"
    )
    return any(GENERATED.isdisjoint(entry[3:].split("/")) for entry in entries)


def files_at(folder: Path, commit: str, path: str) -> dict[str, str]:
    """The texts that a commit has at a file, or in a folder that ends in `/`. Names are relative to `folder`."""
    entries = (
        entry.split("\t", 1) for entry in (ask(folder, "ls-tree", "-z", commit, "--", path) or "").split("\0")[:-1]
    )
    return {
        name: git(folder, "cat-file", "blob", fields.split()[2]) + "\n"
        for fields, name in entries
        if " blob " in fields
    }


def commits_touching(root: Path, commit: str, files: Sequence[str], limit: int) -> list[str]:
    """Those that changed any of these files on the way to `commit`, by first parents and newest first.

    A file that has lately been moved counts under its earlier names too.
    """
    start = git(root, "rev-list", "--first-parent", f"--max-count={4 * limit}", commit, "--").split()[-1]
    moves = names(root, "diff", "-z", "--name-status", "-M", "--diff-filter=R", "HEAD", "--")
    moves += names(root, "log", "-z", "--format=", "--name-status", "-M", "--diff-filter=R", f"{start}..HEAD", "--")
    followed = set(files)
    for old, new in zip(moves[1::3], moves[2::3], strict=True):
        followed |= {old} if new in followed else set()
    paths = "".join(f":(literal){name}\n" for name in followed)
    listing = git(root, "rev-list", "--first-parent", f"--max-count={limit}", "--stdin", text=f"{commit}\n--\n{paths}")
    return listing.split() if files else []


def merged_head(folder: Path) -> str | None:
    """In a pull request's job, GitHub checks out a merge. This is the head that was merged."""
    return _commit(folder, "HEAD^2") if os.environ.get("GITHUB_EVENT_NAME") == "pull_request" else None


def deleted_since(root: Path, commit: str) -> list[str]:
    """The files of the commit that the working tree no longer has under their names."""
    return names(root, "diff", "--name-only", "-z", "--no-renames", "--diff-filter=D", commit, "--")


def resolve(folder: Path, ref: str) -> str | None:
    """The commit that `ref` names. CI clones often lack `origin/main`, so a remote's branch is fetched if need be."""
    commit = _commit(folder, ref)
    remote, _, branch = ref.partition("/")
    if commit or not branch or remote not in (ask(folder, "remote") or "").split():
        return commit
    depth = ["--depth=1"] if is_shallow(folder) else []
    try:
        git(folder, "fetch", "--no-tags", *depth, remote, f"+refs/heads/{branch}:refs/remotes/{ref}")
    except GitError as error:
        raise UsageError(f"{ref} is not in this clone, and fetching it failed: {error}") from error
    return _commit(folder, ref)


def _commit(folder: Path, ref: str) -> str | None:
    return ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
