"""The starter suite: a case for each kind of launch, and for each kernel a reference that is still to be written."""

from __future__ import annotations

import ast
import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes

from trnlab.cases.arrays import is_float
from trnlab.recording.sources import Sources, quoted
from trnlab.sim import Kernel, Launch, Request, chosen_release
from trnlab.sim.launch.frameworks import chosen, is_numpy

MOST_CASES = 20
"""For one kernel. A number that changes at every step of a loop would otherwise make a case of each."""
_FLOAT32_TOLERANCE = 1e-5
_IMPORTS = {
    "sys": "import sys",
    "Path": "from pathlib import Path",
    "SimpleNamespace": "from types import SimpleNamespace",
    "nki": "import nki",
    "ncc": "import nki.collectives as ncc",
    "nisa": "import nki.isa as nisa",
    "nl": "import nki.language as nl",
}
_HEAD = '''\
"""The launches that `trnlab run --record` saw. Each case fails until its reference is filled in.

Inputs are random, in the ranges that were seen: replace those that need a structure, such as sorted offsets.
Tolerances are a first guess from the element types. Run it with:

{commands}
"""
'''
_FILL_IN = """\
def fill_in(what):
    raise NotImplementedError(f"fill in {what}")
"""


@dataclass
class _Case:
    kernel: str
    args: list[tuple[str, str]]
    """Each with its parameter's name."""
    kwargs: dict[str, str]
    mutates: dict[str | int, None] = field(default_factory=dict)
    tolerance: float = 0.0


@dataclass
class _Cases:
    """Those of one kernel."""

    name: str
    parameters: str
    by_form: dict[str, _Case] = field(default_factory=dict)
    is_full: bool = False


class StarterSuite:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.resolve()
        """The script may change the working folder."""
        self._sources = Sources(self.file.parent)
        self._kernels: dict[Any, _Cases] = {}
        self._lncs: dict[str, set[int]] = {}

    @property
    def case_count(self) -> int:
        return sum(len(cases.by_form) for cases in self._kernels.values())

    @property
    def cut_short(self) -> list[str]:
        """The kernels that had more kinds of launch than are kept."""
        return [cases.name for cases in self._kernels.values() if cases.is_full]

    def add(self, request: Request) -> Callable[[Launch], None]:
        """Note a launch before it can change its arguments. What is returned takes the launch once it has run."""
        kernel, value = request.kernel, self._sources.value
        self._lncs.setdefault(request.target, set()).add(request.lnc)
        identity = getattr(kernel.func, "__code__", kernel.func), kernel.name  # a factory may be called many times
        if identity not in self._kernels:
            self._kernels[identity] = _Cases(kernel.name, self._parameters(kernel))
        cases, source = self._kernels[identity], self._sources.kernel(kernel)
        form = source + value((request.args, dict(sorted(request.kwargs.items()))), with_ranges=False)
        if form not in cases.by_form and len(cases.by_form) == MOST_CASES:
            cases.is_full = True
        elif form not in cases.by_form:
            names = [*_positional(kernel), *[""] * len(request.args)]
            args = [(name, value(arg)) for name, arg in zip(names, request.args, strict=False)]
            case = cases.by_form[form] = _Case(source, args, {name: value(arg) for name, arg in request.kwargs.items()})
            return lambda launch: _complete(case, request, launch)
        return lambda launch: None

    def commands(self) -> list[str]:
        return [
            f"trnlab simulate --suite {shlex.quote(str(self.path))} --target {target}"
            + (f" --nki {release}" if (release := chosen_release()) else "")
            + "".join(f" --lnc {lnc}" for lnc in sorted(lncs))
            for target, lncs in self._lncs.items()
        ]

    def text(self) -> str:
        functions = [_FILL_IN]
        for cases in self._kernels.values():
            reference = self._sources.new_name(f"{cases.name}_reference")
            wanted = quoted(f"{reference}, which returns what {cases.name} should for these NumPy arrays")
            functions.append(f"def {reference}({cases.parameters}):\n    return fill_in({wanted})\n")
            functions += [
                _sweep(self._sources.new_name(cases.name), each, reference) for each in cases.by_form.values()
            ]
        own = self._sources.imports()
        own = ["HERE = Path(__file__).parent", *own] if "HERE" in _names_in("\n".join(own)) else own
        body = "\n".join(own) + "\n\n\n" + "\n\n".join(functions)
        used = _names_in(body)
        imports = [line for name, line in _IMPORTS.items() if name in used]
        head = _HEAD.format(commands="\n".join(f"    {quoted(command)[1:-1]}" for command in self.commands()))
        return "\n".join([head, *imports, "import numpy as np", "import trnlab", "", body])

    def _parameters(self, kernel: Kernel) -> str:
        def written(parameter: inspect.Parameter) -> inspect.Parameter:
            if parameter.default is not parameter.empty:
                source = self._sources.value(parameter.default)
                parameter = parameter.replace(default=None if _names_in(source) & {"fill_in", "rng"} else _Code(source))
            return parameter.replace(annotation=parameter.empty)

        return str(inspect.Signature(list(map(written, inspect.signature(kernel.func).parameters.values()))))[1:-1]


class _Code(str):
    """Source that a signature shows as it is."""

    __repr__ = str.__str__


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _positional(kernel: Kernel) -> list[str]:
    parameters = inspect.signature(kernel.func).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def _complete(case: _Case, request: Request, launch: Launch) -> None:
    written = {id(update.array) for update in launch.updates if not update.returned}
    positional = [(name or at, arg) for at, ((name, _), arg) in enumerate(zip(case.args, request.args, strict=True))]
    for name, argument in [*positional, *request.kwargs.items()]:
        if any(id(array) in written for array in chosen(argument, is_numpy)):
            case.mutates[name] = None
    results = [array.dtype for array in chosen(launch.outputs, is_numpy) if is_float(array.dtype)]
    inputs = [array.dtype for array in chosen((request.args, request.kwargs), is_numpy) if is_float(array.dtype)]
    # Float8 inputs are exact, and are computed on in a wider type.
    types = results and [*results, *(dtype for dtype in inputs if dtype.itemsize > 1)]
    case.tolerance = max((max(2 * float(ml_dtypes.finfo(each).eps), _FLOAT32_TOLERANCE) for each in types), default=0)


def _sweep(name: str, case: _Case, reference: str) -> str:
    lines = [f"kernel={case.kernel},"]
    if case.args:
        lines += ["args=(", *(f"    {text}," + f"  # {label}" * bool(label) for label, text in case.args), "),"]
    if case.kwargs:
        lines += ["kwargs={", *(f"    {quoted(key)}: {text}," for key, text in case.kwargs.items()), "},"]
    if case.mutates:
        names = (quoted(each) if isinstance(each, str) else str(each) for each in case.mutates)
        lines.append(f"mutates=[{', '.join(names)}],")
    lines += [f"reference={reference},", f"atol={case.tolerance:.1g},", f"rtol={case.tolerance:.1g},"]
    fields = "".join(f"        {line}\n" for line in lines)
    return f"@trnlab.sweep()\ndef {name}(rng):\n    return trnlab.Case(\n{fields}    )\n"
