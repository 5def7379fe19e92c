"""A real server that loses one device, and then its last."""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from tests.engine.kernels import PROBLEM, RIGHT, wait_until

pytest.importorskip("fastapi", reason="needs the serve extra")

# Beside the CPU it has a card that does not exist, and it waits for a job to be fetched however slow the test is.
KEVAL = """
from kevalcli.cli.main import main
from kevalcli.device.inventory import Slot, find_slots
from kevalcli.engine import workers
from kevalcli.serve.http import jobs

lost = Slot("cuda:7", "a lost GPU", uuid="GPU-00000000-0000-0000-0000-000000000000", arch="9.0")
workers.find_slots = lambda *arguments: [*find_slots(*arguments), lost]
jobs._FETCH_S = 3600
main()
"""
# No other judge can start once the server's working folder is gone.
ENDS_THE_CPU = f"{PROBLEM}\nimport os\nos.rmdir(os.getcwd())\nos.kill(os.getpid(), 9)\n"


def call(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def test_health_follows_the_devices_and_with_none_left_it_exits_with_3(tmp_path, monkeypatch):
    monkeypatch.delenv("KEVAL_TOKEN", raising=False)
    (tmp_path / "fatal.py").write_text(ENDS_THE_CPU)
    (tmp_path / "working").mkdir()
    argv = [sys.executable, "-c", KEVAL, "serve", "--problem", tmp_path / "fatal.py", "--out", tmp_path / "run"]
    with open(log := tmp_path / "log", "w") as stderr:
        process = subprocess.Popen([*argv, "--device", "cpu", "--port", "0"], cwd=tmp_path / "working", stderr=stderr)
    try:
        wait_until(lambda: "http://" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        url = re.search(r"http://\S+", log.read_text())[0]

        def health(devices):
            wait_until(lambda: call(f"{url}/health")[1]["devices"] == devices)
            code, body = call(f"{url}/health")
            return code, body["status"]

        assert health({"cpu:0": "ready", "cuda:7": "lost"}) == (200, "degraded")
        _, job = call(f"{url}/v1/jobs", {"items": [{"problem": "fatal", "kernel_code": RIGHT}]})
        assert health({"cpu:0": "lost", "cuda:7": "lost"}) == (503, "down")
        seen = []
        wait_until(lambda: seen.append(call(f"{url}/v1/jobs/{job['id']}")[1]) or seen[-1]["state"] == "done")
        (answer,) = seen[-1]["answers"]
        assert answer["reward"] is None and "could not evaluate it" in answer["error"]
        assert process.wait(120) == 3 and "Error: no device is left" in log.read_text()
    finally:
        process.kill()
        process.wait()
