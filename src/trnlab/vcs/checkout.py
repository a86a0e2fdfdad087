"""The state of a checkout and its place in the history. A sweep needs a handful of git calls, a case none."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from trnlab.cases.errors import UsageError
from trnlab.gate.history import Lineage
from trnlab.vcs.git import GitError, ask, git

USUAL_DEFAULTS = ("main", "master", "trunk")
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
    dirty: bool
    commit_time: float
    subject: str


def describe(folder: Path, sources: Iterable[str | Path] = ()) -> Checkout | None:
    """The checkout that holds `folder`. None outside git, and before the first commit."""
    try:
        root = Path(git(folder, "rev-parse", "--show-toplevel"))
        head = git(root, "log", "-1", "--no-show-signature", "--format=%H %ct %s")
    except GitError as error:
        if "dubious ownership" in str(error):
            warnings.warn(f"git refuses this checkout, so baselines ignore branches: {error}", stacklevel=2)
        return None
    commit, time, subject = head.split(" ", 2)
    branch = git(root, "branch", "--show-current") or _ci_branch(commit)
    return Checkout(root, commit, branch, _is_dirty(root, [folder / source for source in sources]), int(time), subject)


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


def _is_dirty(root: Path, sources: Iterable[Path]) -> bool:
    """Untracked files count only if they are code, since results and logs land in the tree too."""
    entries = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal").split("\0")[:-1]
    suites = [source.resolve() for source in sources if source.exists()]
    for entry in entries:
        if not GENERATED.isdisjoint(entry[3:].split("/")):
            continue
        path = root / entry[3:]
        if not entry.startswith("??") or path.suffix == ".py" or any(suite.is_relative_to(path) for suite in suites):
            return True
    return False


def lineage(folder: Path, default_branch: str | None = None) -> Lineage | None:
    """How HEAD relates to the default branch. None outside git."""
    commits = ask(folder, "rev-list", "--topo-order", "--reverse", "--parents", "HEAD", "--")
    if commits is None:
        return None
    parents = {commit: others for commit, *others in map(str.split, commits.splitlines())}
    ancestors = {commit: position for position, commit in enumerate(parents)}
    shallow = is_shallow(folder)
    names, tips = _default_branch(folder, default_branch)
    base = ask(folder, "merge-base", "HEAD", *tips) if tips else None
    newest = base or "HEAD"
    horizon = int(git(folder, "log", "-1", "--no-show-signature", "--format=%ct", newest, "--")) if shallow else None
    if base is None:
        return Lineage(ancestors, names, merged=ancestors.keys(), horizon=horizon, parents=parents)
    return Lineage(
        ancestors,
        names,
        merged=_commits(folder, base),
        trunk=_commits(folder, "--first-parent", base),
        ahead=_commits(folder, "--first-parent", *tips, "^HEAD"),
        horizon=horizon,
        parents=parents,
    )


def _commits(folder: Path, *selection: str) -> frozenset[str]:
    return frozenset(git(folder, "rev-list", *selection, "--").split())


def _default_branch(folder: Path, configured: str | None) -> tuple[set[str], list[str]]:
    """Its possible names, and its local and remote tips: either may be behind the other."""
    listing = git(folder, "for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes")
    refs = dict(line.split(" ") for line in listing.splitlines())
    remotes = git(folder, "remote").split()

    def tips(name: str) -> list[str]:
        wanted = [f"refs/heads/{name}", *(f"refs/remotes/{remote}/{name}" for remote in remotes)]
        return [ref for ref in wanted if ref in refs]

    if configured:
        prefix = next((f"{remote}/" for remote in remotes if configured.startswith(f"{remote}/")), "")
        name = configured.removeprefix(prefix)
        if not tips(name) and not remotes:
            raise UsageError(f"default_branch is {configured!r}, but this repository has no such branch")
        return {name}, tips(name)
    named = [os.environ.get("CI_DEFAULT_BRANCH"), refs.get("refs/remotes/origin/HEAD", "").split("/", 3)[-1]]
    local = [ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")]
    guesses = [*named, *USUAL_DEFAULTS, ask(folder, "config", "init.defaultBranch")]
    if len(local) == 1 and not remotes:
        guesses += local
    name = next((guess for guess in guesses if guess and tips(guess)), "")
    if not name:
        return set(filter(None, [*guesses, os.environ.get("GITHUB_BASE_REF")])), []
    # A clone of one branch may call that branch the remote's HEAD.
    only_branch = refs.keys() <= {*tips(name), "refs/remotes/origin/HEAD"}
    return {name, *(USUAL_DEFAULTS if only_branch else ())}, tips(name)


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
