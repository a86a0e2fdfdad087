"""Riding out a short outage of a tracking server."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar, cast

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

T = TypeVar("T")

PATIENCE_S = 7.0
"""No try starts later than this after the first. The waits between tries double from a quarter of a second."""
_TOO_MANY_REQUESTS = 429


def patient(client: T) -> T:
    """The client, with each call tried again while the server is unreachable or in trouble."""
    return cast("T", _Patient(client))


class _Patient:
    def __init__(self, client: object) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            wait=wait_exponential(0.25, max=2),
            stop=stop_after_delay(PATIENCE_S),
            reraise=True,
        )
        return partial(retrying, getattr(self._client, name))


def _may_pass(error: BaseException) -> bool:
    """MLflow reports a lost connection as an internal error, whose status is 500."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    if isinstance(error, MlflowException):
        status = error.get_http_status_code()
    elif isinstance(error, RequestException):
        status = 500 if error.response is None else error.response.status_code
    else:
        return False
    return status >= 500 or status == _TOO_MANY_REQUESTS
