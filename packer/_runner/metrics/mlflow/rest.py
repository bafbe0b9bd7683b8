"""MLflow's REST interface, as a plain server and AzureML's tracking service speak it."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import re
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Mapping

_SECONDS = 15
_PASSING = (408, 429, 500, 502, 503, 504)
_REST = 60.0
"""How long a server that did not answer is left alone, so that it slows no further trial."""


class TrackingError(Exception):
    pass


class MlflowServer:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.uri = env["MLFLOW_TRACKING_URI"]
        self.base = re.sub("^azureml:", "https:", self.uri).partition("?")[0].rstrip("/")
        self.token = env.get("MLFLOW_TRACKING_TOKEN")
        self.login = env.get("MLFLOW_TRACKING_USERNAME"), env.get("MLFLOW_TRACKING_PASSWORD")
        self.tls = ssl.create_default_context()
        for name in ("MLFLOW_TRACKING_SERVER_CERT_PATH", "REQUESTS_CA_BUNDLE"):
            with contextlib.suppress(KeyError, OSError):
                self.tls.load_verify_locations(env[name])
        self.resting_until = 0.0

    @staticmethod
    def is_named_in(env: Mapping[str, str]) -> bool:
        return env.get("MLFLOW_TRACKING_URI", "").startswith(("http:", "https:", "azureml:"))

    def get(self, path: str, tries: int = 3, **query: Any) -> Any:
        url = f"{self.base}/api/2.0/mlflow/{path}?{urllib.parse.urlencode(query)}"
        return self._call(url, None, tries)

    def post(self, path: str, tries: int = 3, **body: Any) -> Any:
        return self._call(f"{self.base}/api/2.0/mlflow/{path}", json.dumps(body).encode(), tries)

    def _call(self, url: str, body: bytes | None, tries: int) -> Any:
        headers = {"Content-Type": "application/json"}
        if all(self.login):
            pair = base64.b64encode("{}:{}".format(*self.login).encode()).decode()
            headers["Authorization"] = f"Basic {pair}"
        elif self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        reason = "it did not answer a moment ago"
        for attempt in range(1 if time.monotonic() < self.resting_until else tries):
            time.sleep(0.5 * 2**attempt if attempt else 0)
            try:
                request = urllib.request.Request(url, body, headers)
                with urllib.request.urlopen(request, timeout=_SECONDS, context=self.tls) as reply:
                    self.resting_until = 0
                    return json.loads(reply.read() or "{}")
            except urllib.error.HTTPError as error:
                reason = f"HTTP {error.code}"
                if error.code not in _PASSING:
                    raise TrackingError(reason) from None
            except (OSError, ValueError, http.client.HTTPException) as error:
                reason = type(error).__name__
        self.resting_until = time.monotonic() + _REST
        raise TrackingError(reason)

    def keep_token_fresh(self, experiment: str, run: str) -> None:
        """A trial that starts late in an AzureML job must not be handed an expired token."""
        service = re.sub(r"/mlflow/v[\d.]+/", "/history/v1.0/", self.base)
        url = f"{service}/experimentids/{experiment}/runs/{run}/token"

        def renew() -> None:
            while (left := _seconds_left(self.token)) > 0:
                time.sleep(max(1, left / 2))
                with contextlib.suppress(TrackingError, KeyError):
                    self.token = self._call(url, None, 3)["token"]

        if self.uri.startswith("azureml:"):
            threading.Thread(target=renew, daemon=True).start()


def _seconds_left(token: str | None) -> float:
    try:
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        return float(claims["exp"]) - time.time()
    except (IndexError, KeyError, TypeError, ValueError):
        return 0
