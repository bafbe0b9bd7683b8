"""The SDK's client, with one login, retries that never repeat a submission, and plain errors."""

import contextlib
import logging
import re
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, cast

from azure.ai.ml import MLClient
from azure.ai.ml.exceptions import MlException
from azure.core.credentials import AccessToken
from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    HttpResponseError,
    ResourceNotFoundError,
)
from azure.core.pipeline.policies import RetryPolicy
from azure.identity import DefaultAzureCredential

from packer._backends.azureml.address import Address
from packer._backends.base import TransientError
from packer._model import BackendError

_PASSING = (408, 429, 500, 502, 503, 504)
_MARGIN = 300
"""A token with fewer seconds left than this is renewed."""


class NoLogin(BackendError):
    """No credential of the user's works."""


class Missing(BackendError):
    """The service answered 404."""


class Login:
    """Azure's usual chain of credentials, with a cache. The SDK would run ``az`` for each call."""

    def __init__(self) -> None:
        self._chain = DefaultAzureCredential()
        self._tokens: dict[tuple[str, ...], AccessToken] = {}
        self._lock = threading.Lock()

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        with self._lock:
            token = self._tokens.get(scopes)
            if not token or token.expires_on < time.time() + _MARGIN or options.get("claims"):
                try:
                    token = self._tokens[scopes] = self._chain.get_token(*scopes, **options)
                except ClientAuthenticationError:
                    fix = "run `az login`, or set AZURE_CLIENT_ID, AZURE_TENANT_ID and a secret"
                    raise NoLogin(f"you are not logged in to Azure; {fix}") from None
            return token

    def forget(self) -> None:
        self._tokens.clear()


class Retries(RetryPolicy[Any, Any]):
    """Retries requests, but not a job's PUT, which may have gone through without an answer."""

    def __init__(self, login: Login) -> None:
        super().__init__(retry_total=4, retry_status=4, retry_backoff_factor=0.4)
        self._login = login
        self.unanswered: set[str] = set()
        """Jobs that were sent, and that the service has not plainly refused."""

    def send(self, request: Any) -> Any:
        http = request.http_request
        job = http.method == "PUT" and re.search(r"/jobs/([^/?]+)(\?|$)", http.url)
        if job:
            request.context.options["retry_total"] = 0
            self.unanswered.add(job[1])
        response = super().send(request)
        status = response.http_response.status_code
        if job and 400 <= status < 500 and status != 408:
            self.unanswered.discard(job[1])
        if status == 401:
            self._login.forget()
        return response


def connect(address: Address, login: Login, retries: Retries) -> MLClient:
    """Return the SDK's client for a workspace, with no telemetry and no logging."""
    # The SDK warns about its own experimental classes, and logs what it then raises.
    for name in ("azure", "azure.ai.ml", "azure.ai.ml._utils._experimental", "msrest"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return MLClient(
        login,
        *address,
        enable_telemetry=False,
        show_progress=False,
        retry_policy=retries,
    )


@contextlib.contextmanager
def translated(doing: str) -> Iterator[None]:
    """Turns the SDK's errors into TransientError, Missing or BackendError."""
    try:
        with _without_mlflow():
            yield
    except (AzureError, MlException) as error:
        cause: BaseException | None = error
        # An MlException with nothing behind it is the SDK's own verdict, and no outage.
        while isinstance(cause, MlException) or not isinstance(
            cause, AzureError | BackendError | None
        ):
            assert cause
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, BackendError):
            raise cause from None
        status = cause.status_code if isinstance(cause, HttpResponseError) else None
        status = status or (404 if isinstance(cause, ResourceNotFoundError) else None)
        said = words(getattr(getattr(cause, "error", None), "message", None) or cause or error)
        if status in (*_PASSING, 401) or (cause and status is None):
            raise TransientError(
                f"Azure could not {doing}: {f'HTTP {status}' if status else said}"
            ) from None
        kind = Missing if status == 404 else BackendError
        raise kind(f"Azure refuses to {doing}: {said}") from None


@contextlib.contextmanager
def _without_mlflow() -> Iterator[None]:
    """Hide MLflow from the SDK, which would spend seconds on importing it for an unused URI."""
    hide = "azureml.mlflow" not in sys.modules
    if hide:
        sys.modules["azureml.mlflow"] = cast(Any, None)
    try:
        yield
    finally:
        if hide:
            sys.modules.pop("azureml.mlflow", None)


def words(message: object) -> str:
    """Return the message on one line, and without the signature of a storage URL."""
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", str(message)).split())
    return re.sub(r"(sig=)[^&\s'\"]+", r"\1...", text)[:1000]
