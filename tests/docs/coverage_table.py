"""Writes docs/coverage.md from the simulator itself: `python -m tests.docs.coverage_table`."""

import inspect
import textwrap
from pathlib import Path

from trnlab.sim import nki
from trnlab.trace import TARGETS
from trnlab.trace.dtypes import DType

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"
INTRODUCTION = """\
# Coverage

What `import nki` offers on the simulator. `python -m tests.docs.coverage_table` writes this page from the code, and a
test keeps it current. Some names exist only in [some releases](releases.md).
A name that is not here raises `AttributeError`; a keyword that an instruction does not have is
an `invalid-argument` finding.
"""


def public(module):
    return {name: value for name, value in inspect.getmembers(module) if name[0] != "_" and not inspect.ismodule(value)}


def instruction_row(name, function):
    chips = ["yes" if chip.generation >= getattr(function, "since", 2) else "" for chip in TARGETS.values()]
    summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
    return f"| `{name}` | {' | '.join(chips)} | {summary.replace('*', '×').replace('|', '/')} |"  # noqa: RUF001


def listing(title, names):
    return f"## {title}\n\n" + textwrap.fill(", ".join(f"`{name}`" for name in names), 120) + "\n"


def render():
    isa, language = public(nki.isa), public(nki.language)
    functions = {name: value for name, value in isa.items() if inspect.isfunction(value)}
    table = [f"| Function | {' | '.join(TARGETS)} | Does |", "|---" * (len(TARGETS) + 2) + "|"]
    table += [instruction_row(name, function) for name, function in functions.items()]
    dtypes = [name for name, value in language.items() if isinstance(value, DType)]
    sections = [
        INTRODUCTION,
        f"## `nki.isa`: {len(functions)} functions\n\n" + "\n".join(table) + "\n",
        listing("`nki.isa`: enums, constants and classes", [name for name in isa if name not in functions]),
        listing("`nki.language`: data types", dtypes),
        listing("`nki.language`: the rest", [name for name in language if name not in dtypes]),
        listing("`nki.lnc`", public(nki.lnc)),
        listing("`nki.compiler`", public(nki.compiler)),
        listing("`nki.collectives`", public(nki.collectives)),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
