"""A commit's place in the history."""

from __future__ import annotations

import difflib
import os
import warnings
from functools import cache, partial
from pathlib import Path

from trnlab.cases.errors import UsageError
from trnlab.gate.commits import USUAL_DEFAULTS, Commit, Commits
from trnlab.gate.lineage import Lineage, LocalFile
from trnlab.vcs.checkout import is_shallow
from trnlab.vcs.git import ask, git
from trnlab.vcs.tree import Tree


def lineage(folder: Path, default_branch: str | None = None, head: str = "HEAD") -> Lineage | None:
    """How `head` relates to the default branch. None outside git."""
    commits = ask(folder, "rev-list", "--topo-order", "--reverse", "--format=%H %at %ct %P", head, "--")
    if commits is None:
        return None
    rows = [line.split() for line in commits.splitlines() if not line.startswith("commit ")]
    parents = {commit: others for commit, _, _, *others in rows}
    ancestors = {commit: position for position, commit in enumerate(parents)}
    names, tips = _default_branch(folder, default_branch)
    base = ask(folder, "merge-base", head, *tips) if tips else None
    horizon = None
    if is_shallow(folder):
        horizon = int(git(folder, "log", "-1", "--no-show-signature", "--format=%ct", base or head, "--"))
    tree = Tree(folder)
    return Lineage(
        ancestors,
        names,
        merged=_commits(folder, base) if base else ancestors.keys(),
        trunk=_commits(folder, "--first-parent", base) if base else frozenset(),
        ahead=_commits(folder, "--first-parent", *tips, f"^{head}") if base else frozenset(),
        horizon=horizon,
        parents=parents,
        commit_times={int(row[1]): int(row[2]) for row in rows},
        was_committed=lambda blob: blob in tree.ever_committed,
        local_file=cache(partial(_local_file, tree)),
    )


def commits(folder: Path, default_branch: str | None = None) -> Commits:
    """Those of all branches, and those that were thrown away here."""
    shallow = is_shallow(folder)  # then a commit that nothing leads to may only have passed out of sight
    listing = git(folder, "rev-list", "--all", *["--reflog"] * (not shallow), "--format=%H %ct %P%x00%s", "--")
    rows = (line.split("\0", 1) for line in listing.split("\n") if "\0" in line)
    known = {
        name: Commit(parents, int(time), subject) for facts, subject in rows for name, time, *parents in [facts.split()]
    }
    names, tips = _default_branch(folder, default_branch)
    trunk = git(folder, "rev-list", "--first-parent", "--date-order", "--reverse", *tips, "--").split() if tips else []
    return Commits(
        known,
        trunk,
        names,
        held=_commits(folder, "--exclude=refs/stash", "--all"),
        branches={*branches(folder, default_branch).values(), *remote_branches(folder).values()},
        shallow=shallow,
        was_deleted=cache(partial(_was_deleted, Tree(folder).top, trunk[-1] if trunk else "HEAD")),
    )


def _was_deleted(top: Path, tip: str, name: str) -> bool:
    last_change = name and ask(
        top, "log", "-1", "--format=", "--name-status", "--no-renames", tip, "--", f":(literal){name}"
    )
    return bool(last_change and last_change.startswith("D"))


def branches(folder: Path, default_branch: str | None = None) -> dict[str, str]:
    """The lines of work that are alive here, as branch names by reference: local branches, and the default branch."""
    if (listing := ask(folder, "for-each-ref", "--format=%(refname)", "refs/heads")) is None:
        return {}
    return {ref: _branch_name(ref) for ref in [*listing.split(), *_default_branch(folder, default_branch)[1]]}


def remote_branches(folder: Path) -> dict[str, str]:
    """The same for the remotes' branches, as they were last fetched."""
    refs = (ask(folder, "for-each-ref", "--format=%(refname)", "refs/remotes") or "").split()
    return {ref: name for ref in refs if (name := _branch_name(ref)) != "HEAD"}


def known_commits(folder: Path) -> frozenset[str]:
    """Those that this clone has, or had on a branch that is gone."""
    return frozenset((ask(folder, "rev-list", "--all", "--reflog") or "").split())


def _branch_name(ref: str) -> str:
    return ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]


def _local_file(tree: Tree, name: str) -> LocalFile | None:
    path = tree.top / name
    if not path.is_file():
        return None
    (blob,) = tree.blobs([path])
    return None if tree.is_committed(path, blob) else LocalFile(blob, tree.ignores(path))


def _commits(folder: Path, *selection: str) -> frozenset[str]:
    return frozenset(git(folder, "rev-list", *selection, "--").split())


def _default_branch(folder: Path, configured: str | None) -> tuple[set[str], list[str]]:
    """Its possible names, and its local and remote tips: either may be behind the other."""
    listing = git(folder, "for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes")
    refs = dict(line.split(" ") for line in listing.splitlines())
    remotes = git(folder, "remote").split()
    local = [ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")]

    def tips(name: str) -> list[str]:
        wanted = [f"refs/heads/{name}", *(f"refs/remotes/{remote}/{name}" for remote in remotes)]
        return [ref for ref in wanted if ref in refs]

    if configured:
        prefix = next((f"{remote}/" for remote in remotes if configured.startswith(f"{remote}/")), "")
        name = configured.removeprefix(prefix)
        if not tips(name):
            _refuse_missing(folder, name, [*local, *(ref.split("/", 3)[-1] for ref in refs)], remotes)
        return {name}, tips(name)
    named = [os.environ.get("CI_DEFAULT_BRANCH"), refs.get("refs/remotes/origin/HEAD", "").split("/", 3)[-1]]
    guesses = [*named, *USUAL_DEFAULTS, ask(folder, "config", "init.defaultBranch")]
    if len(local) == 1 and not remotes:
        guesses += local
    name = next((guess for guess in guesses if guess and tips(guess)), "")
    if not name:
        return set(filter(None, [*guesses, os.environ.get("GITHUB_BASE_REF")])), []
    # A clone of one branch may call that branch the remote's HEAD.
    only_branch = refs.keys() <= {*tips(name), "refs/remotes/origin/HEAD"}
    return {name, *(USUAL_DEFAULTS if only_branch else ())}, tips(name)


def _refuse_missing(folder: Path, name: str, known: list[str], remotes: list[str]) -> None:
    """A shallow clone, or one of a single branch, may simply lack it."""
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    fetches_all = "refs/heads/*" in (ask(folder, "config", "--get-regexp", r"^remote\..*\.fetch$") or "")
    if not remotes or (fetches_all and not is_shallow(folder)):
        raise UsageError(f"default_branch is {name!r}, but this repository has no such branch{hint}")
    warnings.warn(f"default_branch is {name!r}, but this partial clone has no such branch{hint}", stacklevel=2)
