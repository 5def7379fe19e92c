"""A client of `keval serve`, with reward functions for TRL and verl.

It imports only the standard library, so this one file can be copied into a trainer's environment.
"""

import functools
import json
import os
import random
import socket
import time
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any

__all__ = ["Client", "ServiceError", "TRLReward", "compute_score"]

_PASSING = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
"""An answer may take any time, so only probes can tell a long queue from a machine that is gone. These take 60 s."""


class ServiceError(RuntimeError):
    """The service refused a request, or could not be reached."""


class _Connection(HTTPConnection):
    def connect(self) -> None:
        super().connect()
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                self.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _HttpHandler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
    def http_open(self, req: urllib.request.Request) -> HTTPResponse:
        return self.do_open(_Connection, req)

    def https_open(self, req: urllib.request.Request) -> HTTPResponse:
        return self.do_open(_SecureConnection, req)


@functools.cache  # it may load the system's certificates
def _opener() -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(_HttpHandler)


class Client:
    """Threads may share one, and it can be pickled. `url` and `token` default to KEVAL_URL and KEVAL_TOKEN.

    It waits for room in a full queue for as long as that takes, and `patience` seconds for a service that is down.
    A request is safe to repeat, since the service evaluates a source once.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, patience: float = 300, concurrency: int = 64
    ) -> None:
        url = (url or os.environ.get("KEVAL_URL") or "127.0.0.1:8000").strip().rstrip("/")
        self.url = url if "://" in url else f"http://{url}"
        self._token = (token or os.environ.get("KEVAL_TOKEN", "")).strip()
        self._patience, self._concurrency = patience, concurrency

    def evaluate(self, problem: str | int, kernel_code: str) -> dict[str, Any]:
        """The result's fields, with `reward` and `feedback`. `kernel_code` may be a whole chat reply."""
        body = json.dumps({"problem": str(problem), "kernel_code": kernel_code}).encode()
        request = urllib.request.Request(f"{self.url}/v1/evaluate", body, {"Content-Type": "application/json"})
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {os.fsencode(self._token).decode('latin-1')}")
        down_since = None
        while True:
            asked = time.monotonic()
            try:
                with _opener().open(request) as response:
                    answer: dict[str, Any] = json.load(response)
                    return answer
            except urllib.error.HTTPError as error:
                with error:
                    cause = f"{error.code} {error.read().decode(errors='replace')[:500]}"
                if error.code == HTTPStatus.TOO_MANY_REQUESTS:
                    down_since = None
                    time.sleep(float(error.headers.get("Retry-After", 1)) * random.uniform(1, 1.5))
                    continue
                if error.code not in _PASSING:
                    raise ServiceError(f"{self.url} answered {cause}") from None
            except urllib.error.URLError as error:
                cause = str(error.reason)
            except (OSError, HTTPException) as error:
                cause = str(error)
                if down_since:  # it took the request, so it was up for this long
                    down_since += time.monotonic() - asked
            down_since = down_since or time.monotonic()
            if time.monotonic() - down_since >= self._patience:
                raise ServiceError(f"{self.url} gave no answer for {self._patience:g} s: {cause}")
            time.sleep(1)

    def evaluate_many(self, problems: Sequence[str | int], kernel_codes: Sequence[str]) -> list[dict[str, Any]]:
        """An answer for each problem and code, in their order."""
        pairs = list(zip(problems, kernel_codes, strict=True))
        with ThreadPoolExecutor(self._concurrency) as threads:
            return list(threads.map(lambda pair: self.evaluate(*pair), pairs))


class TRLReward:
    """For `reward_funcs` of TRL's trainers. The data set's `column` holds the name of each prompt's problem."""

    def __init__(self, url: str | None = None, column: str = "problem", **client_options: Any) -> None:
        self.__name__ = "keval"  # TRL logs a reward under this name
        self._client, self._column = Client(url, **client_options), column

    def __call__(self, completions: Sequence[str | Sequence[Mapping[str, Any]]], **columns: Any) -> list[float | None]:
        if self._column not in columns:
            raise ValueError(f"the data set needs a column {self._column!r} with the name of each prompt's problem")
        answers = self._client.evaluate_many(columns[self._column], [_text(c) for c in completions])
        return [answer["reward"] for answer in answers]


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str | int,
    extra_info: Mapping[str, Any] | None = None,
    *,
    url: str | None = None,
    unjudged: float | None = None,
    **_: Any,
) -> dict[str, float]:
    """For verl's `custom_reward_function`. `ground_truth` is the problem's name.

    verl cannot leave a sample out. So one that could not be judged raises, unless `unjudged` gives its score.
    """
    answer = Client(url).evaluate(ground_truth, solution_str)
    score = unjudged if answer["reward"] is None else answer["reward"]
    if score is None:
        cause = f"{answer['status']}: {answer['reason']}"
        raise ServiceError(f"{ground_truth} could not be judged ({cause}). To go on, set `unjudged` in reward_kwargs")
    return {"score": float(score), "acc": float(answer["correct"]), "judged": float(answer["reward"] is not None)}


def _text(completion: str | Sequence[Mapping[str, Any]]) -> str:
    """In a conversation, what the assistant said last."""
    if isinstance(completion, str):
        return completion
    content = next((m.get("content") for m in reversed(completion) if m.get("role") == "assistant"), None) or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
