"""What every request passes before it is read: the token or the host's name, and the limit on its size."""

import hmac
import ipaddress
from http import HTTPStatus

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kevalcli.serve.http.metrics import Metrics

_OPEN = ("/health", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str, max_body_bytes: int, metrics: Metrics) -> None:
        self._app, self._token, self._max_bytes, self._metrics = app, token, max_body_bytes, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                while message.get("more_body"):  # a client that is cut off while it sends sees no answer
                    message = await receive()
                raise HTTPException(413, f"the body is larger than {self._max_bytes:,} bytes (--max-body-mb)")
            return message

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"].startswith("/v1/"):
                self._metrics.responses.labels(message["status"]).inc()
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive_limited, send_counted)

    def _refusal(self, request: Request) -> JSONResponse | None:
        if not self._token:
            # A web page in the operator's browser can reach loopback too, but not under a loopback name and origin.
            origin = request.headers.get("origin", f"http://{request.url.netloc}")
            if is_loopback(request.url.hostname or "") and origin == f"http://{request.url.netloc}":
                return None
            return JSONResponse({"detail": "without KEVAL_TOKEN, only localhost is served"}, HTTPStatus.FORBIDDEN)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        if request.scope["path"] in _OPEN or (scheme.lower() == "bearer" and matches):
            return None
        detail = "send the service's KEVAL_TOKEN in the header `Authorization: Bearer TOKEN`"
        return JSONResponse({"detail": detail}, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})
