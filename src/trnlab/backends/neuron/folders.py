"""Where the device path keeps its own files."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Where the SDK's environments and compiled NEFFs are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trnlab"
    return Path(os.environ.get("TRNLAB_CACHE_DIR") or default).absolute()


def lock_folder() -> Path:
    """Not under TMPDIR, which differs between CI jobs."""
    return Path(os.environ.get("TRNLAB_LOCK_DIR") or "/tmp/trnlab-cores").absolute()
