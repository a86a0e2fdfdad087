"""What every HTML page shares: one file that loads nothing, with its style, its data, its scripts and BokehJS."""

from __future__ import annotations

import gzip
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from trnlab.gate.steps import grown_us
from trnlab.report.console_findings import shorten
from trnlab.report.summary import microseconds, printable

_SHARED_SCRIPTS = ("dom.js", "charts.js")
_BOKEH_FILES = ("bokeh.min.js", "bokeh-api.min.js")


def render_page(template: str, scripts: Sequence[str], data: Any, **context: Any) -> str:
    """`template` extends `page/shell.html`. The `scripts` of that folder run in order, and see `data` as `data`."""
    assets = files("trnlab.report") / "page"
    return render_part(
        template,
        style=Markup((assets / "page.css").read_text("utf-8")),
        script=Markup("\n".join((assets / name).read_text("utf-8") for name in (*_SHARED_SCRIPTS, *scripts))),
        library=Markup(_bokeh()),
        data=_spelled_out(data),
        **context,
    )


def render_part(template: str, **context: Any) -> str:
    return printable(_templates().get_template(template).render(**context))


def _spelled_out(data: Any) -> Any:
    """Before it becomes JSON, in which a spelled-out character would be a broken escape."""
    if isinstance(data, str):
        return printable(data)
    if isinstance(data, dict):
        return {printable(name): _spelled_out(value) for name, value in data.items()}
    return list(map(_spelled_out, data)) if isinstance(data, list | tuple) else data


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("trnlab.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"us": microseconds, "grown_us": grown_us, "shorten": shorten, "clip": printable}
    environment.filters["count"] = "{:,}".format
    return environment


@cache
def _bokeh() -> str:
    """Compressed, since a page is stored with every sweep. Importing the package would take longer than a page does."""
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    source = b"\n".join((folder / name).read_bytes() for name in _BOKEH_FILES)
    return b64encode(gzip.compress(source, compresslevel=6, mtime=0)).decode()
