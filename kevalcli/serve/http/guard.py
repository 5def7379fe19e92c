"""What every request passes before it is read: the token or the host's name, and the limit on its size.

It also answers the requests that a forced stop cuts off.
"""

import asyncio
import hmac
import ipaddress
import os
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


class RequestGuard:
    def __init__(self, app: ASGIApp, token: str, max_body_bytes: int, metrics: Metrics) -> None:
        self._app, self._token, self._max_bytes, self._metrics = app, token, max_body_bytes, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received, unread, answering = 0, True, False

        async def receive_counted() -> Message:
            nonlocal received, unread
            message = await receive()
            received, unread = received + len(message.get("body", b"")), message.get("more_body", False)
            return message

        async def receive_limited() -> Message:
            message = await receive_counted()
            if received > self._max_bytes:
                while unread:
                    await receive_counted()
                raise HTTPException(413, f"the body is larger than {self._max_bytes:,} bytes (--max-body-mb)")
            return message

        async def send_counted(message: Message) -> None:
            nonlocal answering
            if message["type"] == "http.response.start":
                while unread and received <= self._max_bytes:  # a client that is cut off while it sends sees no answer
                    await receive_counted()
                if scope["path"].startswith("/v1/"):
                    self._metrics.responses.labels(message["status"]).inc()
            answering = True
            await send(message)

        try:
            await (self._refusal(Request(scope)) or self._app)(scope, receive_limited, send_counted)
        except asyncio.CancelledError:  # only the server's end cancels a request's task, which ends here anyway
            if not answering:
                stopped = JSONResponse({"detail": "the service has stopped"}, HTTPStatus.SERVICE_UNAVAILABLE)
                await stopped(scope, receive, send)

    def _refusal(self, request: Request) -> JSONResponse | None:
        if not self._token:
            # A web page in the operator's browser can reach loopback too, but not under a loopback name and origin.
            origin = request.headers.get("origin", f"http://{request.url.netloc}")
            if is_loopback(request.url.hostname or "") and origin == f"http://{request.url.netloc}":
                return None
            return JSONResponse({"detail": "without KEVAL_TOKEN, only localhost is served"}, HTTPStatus.FORBIDDEN)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.encode("latin-1").strip(), os.fsencode(self._token))
        if request.scope["path"] in _OPEN or (scheme.lower() == "bearer" and matches):
            return None
        detail = "send the service's KEVAL_TOKEN in the header `Authorization: Bearer TOKEN`"
        return JSONResponse({"detail": detail}, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})
