"""Join a Ray cluster, or start one that talks to nothing outside this machine."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from unittest import mock

import ray

from kevalcli.core.errors import KevalError

_KNOCK_S = 20
_lock = threading.Lock()
_users = 0


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """A process has one connection to Ray. One that the caller made is used as it is, and stays open."""
    global _users
    with _lock:
        if not ray.is_initialized():
            with _keeping_sigterm():
                _connect(address)
            ours = True
        else:
            ours = _users > 0
        _users += ours
    try:
        yield
    finally:
        with _lock:
            _users -= ours
            if ours and not _users:
                ray.shutdown()


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Nodes that start inside listen on 127.0.0.1, report no usage and ask no cloud's metadata service."""
    from ray._private import node, ray_constants

    # Despite its name, this is the switch for loopback on Linux too. Ray replaces a given 127.0.0.1 without it.
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With the dashboard and statistics off, this process still starts, only to probe the metadata services.
        # No setting stops it.
        mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` installs a handler of its own, which exits with a stack dump."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _connect(address: str) -> None:
    try:
        if address == "local":
            with loopback_only():
                ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        else:
            _knock(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        ray.shutdown()
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if address == "local":
            raise KevalError(f"--ray local: Ray could not start: {cause}") from error
        raise KevalError(f"--ray {address}: no cluster could be joined: {cause} (--ray local starts one)") from error


def _knock(address: str) -> None:
    """Ray itself keeps trying an address where nothing listens for over ten minutes."""
    from ray._private.services import canonicalize_bootstrap_address

    if "://" not in address and (head := canonicalize_bootstrap_address(address)):
        host, _, port = head.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _KNOCK_S).close()
        except OSError as error:
            raise ConnectionError(f"nothing answers at {head}: {error.strerror or error}") from None
