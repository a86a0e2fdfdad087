"""`nki.language.opcode`: a second way to the operators, which newer versions of AWS's library use."""

from typing import Any

from trnlab.sim.nki import language


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(language, name)
