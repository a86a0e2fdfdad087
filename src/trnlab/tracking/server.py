"""MLflow's UI on loopback, in this process, opening on the sweeps."""

from __future__ import annotations

import errno
import json
import os
import socket
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.tracking import embedded, front_page, views
from trnlab.tracking.connection import Connection

_HOST = "127.0.0.1"
# A fresh browser would otherwise open each experiment on an empty GenAI page, behind an assistant's panel.
_FIRST_VISIT = {"mlflow.workflowType_v1": '"machine_learning"', "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true"}
_PAGE_STATE = 'MLflowLocalStorage-1.1-ExperimentPage-["%s"]-ReactComponentState'
_START_SCRIPT = """<script>
for (const [key, value] of Object.entries(%s)) if (!localStorage.getItem(key)) localStorage.setItem(key, value);
if (!location.hash) location.replace(%s);
</script>"""


def entry_links(connection: Connection, base: str) -> dict[str, str]:
    """Where to start browsing, by label."""
    with connection.explained():
        links, page = views.Links(connection.experiments, base), front_page.address(connection, base)
    return ({"front page": page} if page else {}) | {
        "sweeps": links.sweeps(),
        "regressions": links.view("regressions"),
        "latest cases": links.view("latest"),
    }


def serve(connection: Connection, port: int, on_ready: Callable[[str], None], refresh: Callable[[], None]) -> None:
    """Serve until interrupted. `on_ready` gets the address once requests are taken.

    `refresh` brings the lists up to date. It is called at the start, and after someone deletes or restores runs.
    """
    with _listen(port) as listener:
        refresh()
        app = _app(connection)
        _after_deletions(refresh)
        import uvicorn

        on_ready(f"http://{_HOST}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="off")).run([listener])


def _after_deletions(refresh: Callable[[], None]) -> None:
    """The UI sends a request for each selected run, and one refresh serves all that came before it."""
    from flask import Response, request
    from mlflow import server

    due = threading.Event()

    def follow() -> None:
        while due.wait():
            due.clear()
            refresh()

    @server.app.after_request
    def notice(response: Response) -> Response:
        if request.path.endswith(("/runs/delete", "/runs/restore")):
            due.set()
        return response

    threading.Thread(target=follow, name="trnlab-refresh", daemon=True).start()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise UnfitEnvironmentError(f"cannot serve on port {port}: {cause}; choose another with --port") from None


def _app(connection: Connection) -> Any:
    """`mlflow ui` would start 16 processes. Its app takes its settings from these variables, which the pin fixes."""
    with connection.explained():
        if not any(connection.sweeps(limit=1)):  # the links need the views that a sweep would have saved
            views.save_views(connection, latest_sweep="none")
    home = entry_links(connection, "")["sweeps"]
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": connection.uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": (connection.folder / embedded.ARTIFACTS).as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with warnings.catch_warnings(action="ignore"):  # MLflow uses deprecated parts of Starlette
        from mlflow import server
        from mlflow.server.fastapi_app import app

    page = Path(server.app.static_folder or "", "index.html").read_text(encoding="utf-8")
    states = {
        _PAGE_STATE % key: json.dumps(state) for key, state in views.default_states(connection.experiments).items()
    }
    script = _START_SCRIPT % (json.dumps(_FIRST_VISIT | states), json.dumps(home))
    server.app.view_functions["serve"] = lambda: page.replace("</title>", f"</title>{script}", 1)
    return app
