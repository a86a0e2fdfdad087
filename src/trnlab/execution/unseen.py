"""The ways in which the user's code can get data without opening a file through Python."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from trnlab.cases.mentions import named_modules
from trnlab.cases.reads import is_installed
from trnlab.execution.callers import callers

_READ_THROUGH_PYTHON = frozenset(
    {
        *("numpy", "scipy", "ml_dtypes", "torch", "functorch", "jax", "jaxlib", "triton", "numba", "llvmlite"),
        *("nki", "neuronxcc", "libneuronxla", "torch_neuronx", "torch_xla", "hypothesis", "matplotlib", "PIL"),
        *("pydantic", "pydantic_core", "yaml", "regex", "markupsafe", "psutil", "charset_normalizer", "coverage"),
    }
)
"""Packages with compiled code that is known to open no data by itself. Any other's might."""
_TORCH_READERS = re.compile(rb"\btorch\.(?:jit\.load|(?:\w+\.)?from_file)\b")
_EXTENSIONS = tuple(EXTENSION_SUFFIXES)


class Unseen:
    """It lasts as long as its process, in which one case may keep what it read for the next."""

    def __init__(self) -> None:
        self._routes: set[str] = set()
        self._loaded: set[str] = set()
        """Packages that have such code or import it, whoever loaded them."""
        self._named: set[str] = set()

    def loading(self, module: str, file: str) -> None:
        if self._may_read(module, file) and (who := callers()).packages.isdisjoint(_READ_THROUGH_PYTHON):
            package = module.partition(".")[0]
            self._loaded |= {package, *who.packages} - {"trnlab", "trnlab_kernels"}
            if who.reach_user:
                self._routes.add(package)

    def loaded(self, module: str, file: str) -> None:
        if self._may_read(module, file):
            self._loaded.add(module.partition(".")[0])

    def starting_program(self) -> None:
        """Libraries run programs for their own ends, as `platform` does."""
        if (who := callers()).reach_user and who.modules <= {"subprocess", "os"}:
            self._routes.add("another program")

    def connecting(self, address: object) -> None:
        if isinstance(address, tuple) and callers().packages.isdisjoint({"trnlab"}):
            self._routes.add("the network")

    def ran(self, sources: Iterable[Path]) -> None:
        """The user's source may use a package that something else had loaded."""
        for source in sources:
            self._named |= named_modules(source)
            if found := _TORCH_READERS.search(source.read_bytes()):
                self._routes.add(found[0].decode())

    @property
    def routes(self) -> list[str]:
        return sorted(self._routes | (self._loaded & self._named))

    @staticmethod
    def _may_read(module: str, file: str) -> bool:
        package = module.partition(".")[0]
        is_known = package in _READ_THROUGH_PYTHON or package in sys.stdlib_module_names or package.endswith("__mypyc")
        folders = Path(file).parts
        return (
            file.endswith(_EXTENSIONS)
            and not is_known
            and not (is_installed(Path(file)) and not {"lib-dynload", *_READ_THROUGH_PYTHON}.isdisjoint(folders[-4:]))
        )
