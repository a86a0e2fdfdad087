"""Real git repositories for tests."""

import os
import subprocess
from itertools import count

_clock = count(1_700_000_000, 60)


class Repository:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create(cls, root, branch="main"):
        root.mkdir(parents=True, exist_ok=True)
        repository = cls(root)
        repository.git("init", "--initial-branch", branch)
        return repository

    def git(self, *arguments):
        identity = {"NAME": "Test", "EMAIL": "test@example.invalid", "DATE": f"{next(_clock)} +0000"}
        variables = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in identity.items()}
        environment = os.environ | variables | {"GIT_CONFIG_GLOBAL": os.devnull}
        done = subprocess.run(["git", *arguments], cwd=self.root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8")

    def commit(self, files=None):
        self.write(files or {f"note-{next(_clock)}.txt": "text"})
        self.git("add", ".")
        self.git("commit", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def clone(self, root, *options):
        self.git("clone", *options, self.root.as_uri(), str(root))
        return Repository(root)
