"""The client, against a small server on loopback that fails as a test tells it to."""

import contextlib
import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kevalcli.client import Client, ServiceError, TRLReward


@contextlib.contextmanager
def serving(*steps):
    """Yields its address. Each request takes the next step, which returns a reward, or None to hang up."""
    remaining = iter(steps)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (reward := next(remaining)(self)) is not None:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"reward": reward}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def hang_up(_):
    return None


def test_an_address_needs_no_scheme_and_a_problem_may_be_a_number():
    with serving(lambda request: request.body["problem"] == "19") as address:
        assert TRLReward(address, patience=0)(["code"], problem=[19]) == [True]


def test_a_wait_in_the_queue_between_two_restarts_costs_no_patience():
    with serving(hang_up, lambda _: time.sleep(2), lambda _: 1) as address:
        assert Client(f"http://{address}", patience=2.5).evaluate("a", "code") == {"reward": 1}


def test_a_service_that_always_hangs_up_is_given_up():
    with serving(*[hang_up] * 5) as address, pytest.raises(ServiceError, match="gave no answer"):
        Client(f"http://{address}", patience=0.5).evaluate("a", "code")


def test_a_waiting_client_probes_whether_the_machine_is_still_there():
    def seconds_to_first_probe(request):
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as one:
                is_client = one.getsockname() == request.client_address
                if is_client and one.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE):
                    return one.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)
        return 0

    with serving(seconds_to_first_probe) as address:
        assert 0 < Client(f"http://{address}", patience=0).evaluate("a", "code")["reward"] <= 60
