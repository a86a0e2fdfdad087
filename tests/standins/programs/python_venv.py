"""A `python3.12` that can only make environments, whose pip reaches no index."""

import sys
from pathlib import Path

import standin

standin.require(sys.argv[1:-1] == ["-m", "venv", "--clear"], f"python {sys.argv[1:]}")
folder = Path(sys.argv[-1])
(folder / "bin").mkdir(parents=True, exist_ok=True)
(folder / "versions.json").write_text("{}")
python = folder / "bin" / "python"
python.write_text(
    f'#!/bin/sh\nexec "{sys.executable}" -B "{Path(__file__).with_name("sdk_python.py")}" "{folder}" "$@"\n'
)
python.chmod(0o755)
