"""The socket, and the service's life from start to stop."""

import socket
from types import FrameType

import uvicorn

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.serve.http.app import create_app
from kevalcli.serve.http.guard import is_loopback
from kevalcli.serve.http.jobs import Jobs
from kevalcli.serve.http.service import Service

_LAST_REPLIES_S = 10


def listen(host: str, port: int, token: str) -> socket.socket:
    if not token and not is_loopback(host):
        raise UsageError(f"--host {host} would let anyone there run code on this machine. Set KEVAL_TOKEN first")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror}. Try another --port") from None


def serve(service: Service, listener: socket.socket, token: str, max_body_bytes: int) -> None:
    """Returns once a signal has stopped it. Raises `KevalError` if every device is lost."""
    jobs = Jobs()
    app = create_app(service, jobs, token, max_body_bytes)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=_LAST_REPLIES_S
    )
    server = _Server(config, service, jobs)
    server.run([listener])
    if server.force_exit:
        raise KeyboardInterrupt
    if service.engine.ended:
        raise KevalError(f"no device is left: {service.engine.ended}")


class _Server(uvicorn.Server):
    """After a first signal it takes no new work, and still answers until all that it took is done and fetched."""

    def __init__(self, config: uvicorn.Config, service: Service, jobs: Jobs) -> None:
        super().__init__(config)
        self._service, self._jobs = service, jobs

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = self.force_exit = self._service.stopping
        self._service.stopping = True

    async def on_tick(self, counter: int) -> bool:
        ending = self._service.stopping or self._service.engine.ended is not None
        return await super().on_tick(counter) or (ending and self._service.idle and self._jobs.all_fetched())
