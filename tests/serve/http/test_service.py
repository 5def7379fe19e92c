"""One real server process on loopback. The last test stops it."""

import contextlib
import csv
import importlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import kevalcli.client
from kevalcli.cli.serve import command
from kevalcli.client import Client, ServiceError, TRLReward, compute_score
from tests.engine.kernels import DOUBLE, HANGS, PROBLEM, RIGHT, WRONG, model, wait_until

pytest.importorskip("fastapi", reason="needs the serve extra")
Jobs = importlib.import_module("kevalcli.serve.http.jobs").Jobs

TOKEN = "a-token-voilà"
CONFIG = "trials: 2\ntime_budget: 0.05\ntimeout: 3600\nper_problem: {double: {workloads: [{n: 7919}, {n: 6007}]}}"
# A problem runs in the judge, so it can end the judge at a known moment.
KILLS_ITS_JUDGE = f"""{PROBLEM}
import os, pathlib
if kills := list(pathlib.Path(__file__).parent.glob("kill-*")):
    kills[0].unlink()
    os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("the service")) as server:
        yield server


@contextlib.contextmanager
def serving(folder, *flags):
    (folder / "problems").mkdir()
    broken = PROBLEM.replace("(x - 0.5).relu()", "open(__file__ + '.absent')")
    for name, source in {"shifted": PROBLEM, "double": DOUBLE, "broken": broken, "kills": KILLS_ITS_JUDGE}.items():
        (folder / f"problems/{name}.py").write_text(source)
    (folder / "quick.yaml").write_text(CONFIG)
    argv = [sys.executable, "-m", "kevalcli", "serve", "--problems", "problems", "--config", "quick.yaml"]
    argv += ["--device", "cpu", "--port", "0", "--queue", "4", "--max-body-mb", "1", *flags]
    with open(log := folder / "log", "w") as stderr:
        process = subprocess.Popen(argv, cwd=folder, env=os.environ | {"KEVAL_TOKEN": TOKEN}, stderr=stderr)
    try:
        wait_until(lambda: "http://" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        url = re.search(r"http://\S+", log.read_text())[0]

        def call(path, body=None, method=None, token=TOKEN, kind="application/json"):
            data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            headers = {"Content-Type": kind, "Authorization": f"Bearer {token}".encode()}
            try:
                response = urllib.request.urlopen(urllib.request.Request(url + path, data, headers, method=method))
            except urllib.error.HTTPError as error:
                response = error
            with response:
                text = response.read().decode()
            data = json.loads(text) if text.startswith("{") else None
            return SimpleNamespace(code=response.status, headers=response.headers, text=text, data=data)

        def metric(name):
            return float(re.search(rf"^keval_{re.escape(name)} (\S+)", call("/metrics").text, re.M)[1])

        client = Client(url, TOKEN, patience=0)
        yield SimpleNamespace(url=url, call=call, metric=metric, client=client, folder=folder, process=process)
    finally:
        process.kill()
        process.wait()


def item(code, problem="shifted"):
    return {"problem": problem, "kernel_code": code}


def hanging(number):
    return item(f"{HANGS}# {number}")


def test_a_chat_reply_gets_a_result_a_reward_and_feedback_and_is_evaluated_once(server):
    reply = f"I clamp it.\n```python\n{RIGHT}```\nThat is all."
    first, again = server.client.evaluate_many(["shifted"] * 2, [reply] * 2)
    assert (first["status"], first["reward"]) == ("ok", 1) and first["speedup"] > 0  # only torch calls
    assert first["feedback"].startswith("PASSED") and "\nSpeedup: " in first["feedback"]
    assert first == again == server.client.evaluate("shifted", reply)
    assert (server.metric('evaluations_total{status="ok"}'), server.metric("repeats_total")) == (1, 2)
    assert server.call("/health", token="").data == {"status": "ok", "devices": {"cpu:0": "ready"}, "pending": 0}


def test_a_files_own_fault_earns_0_and_the_problems_earns_none(server):
    fragile, absent = model("return (x - 0.5).clamp(0, 0.5)"), model("return x", "import tilelang")
    items = [item(fragile), item(absent), item("I give up."), item(RIGHT, "broken")]
    answers = server.call("/v1/batch", {"items": items}).data["answers"]
    assert [answer["reward"] for answer in answers] == [0, 0, 0, None]
    assert (answers[0]["status"], answers[3]["status"]) == ("fragile", "problem_error")
    assert "Failed probes: " in answers[0]["feedback"]


def test_replies_hold_no_path_of_the_server(server):
    nosy = model("raise ValueError((os.getcwd(), torch.__file__, os.sys.path))")
    reply = server.call("/v1/batch", {"items": [item(nosy), item(RIGHT, "broken")]})
    assert "__init__.py" in reply.text and "broken.py.absent" in reply.text
    for path in (server.folder.parent, server.folder.name, sys.prefix, Path(kevalcli.__file__).parents[1], "/tmp/"):
        assert str(path) not in reply.text


def test_a_path_after_an_escape_is_hidden_and_the_authors_own_line_is_kept(server):
    escaped = model(r"raise ValueError([f'a{space}{torch.__file__}{space}b/c' for space in '\n\r\t'])")
    reason = server.client.evaluate("shifted", escaped)["reason"]
    assert r"['a\n__init__.py\nb/c', 'a\r__init__.py\rb/c', 'a\t__init__.py\tb/c']" in reason
    line = "return x /var/n + nope"
    assert line in server.client.evaluate("shifted", model(line, "var = n = 1"))["feedback"]


def test_replies_hold_no_secret_workload(server):
    codes = ["def kernel(x): raise ValueError(x.shape)", "def kernel(x): return x[1:]", "def kernel(x): return x + x"]
    codes += ["import os\ndef kernel(x): print(x.shape, flush=True); os.abort()"]
    reply = server.call("/v1/batch", {"items": [item(code, "double") for code in codes]})
    assert [answer["status"] for answer in reply.data["answers"]] == ["runtime_error", "incorrect", "ok", "crashed"]
    assert not re.search(r"(?<![\w.])(7,?91[89]|6,?00[67])\b", reply.text)
    passed = reply.data["answers"][2]
    telling = ("precision", "atol", "max_abs_err", "peak_memory_mb", "ref_peak_memory_mb", "floor_ms", "launches")
    assert [name for outcome in (passed, *passed["workloads"]) for name in telling if outcome[name]] == []
    assert passed["speedup"] and not re.search("Floor|memory", passed["feedback"])


def test_a_judge_that_is_killed_twice_costs_two_retries(server):
    for number in range(2):
        (server.folder / f"problems/kill-{number}").touch()
    assert server.client.evaluate("kills", RIGHT)["status"] == "ok"
    assert server.metric('retries_total{why="judge_died"}') == 2


def test_an_answer_that_could_not_be_saved_is_saved_when_it_is_asked_for_again(server):
    journal, code = server.folder / "results-serve/results.jsonl", f"{WRONG}# unsaved"
    server.client.evaluate("shifted", RIGHT)
    aside = journal.rename(server.folder / "aside")
    journal.mkdir()
    name = server.client.evaluate("shifted", code)["submission"]
    journal.rmdir()
    aside.rename(journal)
    assert name not in journal.read_text()
    server.client.evaluate("shifted", code)
    assert name in journal.read_text()


def test_a_full_queue_refuses_a_whole_batch_and_cancelling_frees_it(server):
    job = server.call("/v1/jobs", {"items": [hanging(n) for n in range(3)]})
    assert (job.code, job.data["state"], job.data["answers"]) == (202, "running", [None] * 3)
    refused = server.call("/v1/batch", {"items": [hanging(3), hanging(4)]})
    assert refused.code == 429 and int(refused.headers["Retry-After"]) >= 1 and server.metric("pending") == 3
    assert server.call("/v1/evaluate", hanging(0) | {"deadline_s": 0.2}).code == 504
    assert server.metric("pending") == 3  # the job still waits for that source
    assert server.call(f"/v1/jobs/{job.data['id']}", method="DELETE").data["state"] == "cancelled"
    assert server.client.evaluate("shifted", WRONG)["status"] == "incorrect"


def test_a_client_that_goes_away_cancels_its_work(server):
    body = json.dumps(hanging(0))
    head = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as connection:
        connection.sendall(f"POST /v1/evaluate HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        wait_until(lambda: server.metric("pending") == 1)
    wait_until(lambda: server.metric("pending") == 0)


def test_ended_jobs_are_forgotten_by_the_number_of_their_answers():
    jobs = Jobs()
    added = [SimpleNamespace(id=n, state="done" if n else "running", answers=[{}] * 4000, ended_at=n) for n in range(7)]
    for job in added:
        jobs.add(job)
    assert [job.id for job in added if jobs.get(job.id)] == [0, 3, 4, 5, 6]


def test_a_batch_keeps_what_was_finished_at_its_deadline(server):
    batch = server.call("/v1/batch", {"items": [item(WRONG), hanging(0)], "deadline_s": 0.2}).data
    assert (batch["state"], [answer["reward"] for answer in batch["answers"]]) == ("expired", [0, None])


@pytest.mark.parametrize(
    ("path", "body", "code", "said"),
    [
        ("/v1/evaluate", item(RIGHT, "shiftd"), 404, "Did you mean 'shifted'"),
        ("/v1/evaluate", item(RIGHT, "problems/shifted.py"), 404, "no problem named"),
        ("/v1/evaluate", item(RIGHT, 19), 404, "has no problem 19"),
        ("/v1/evaluate", item(RIGHT, PROBLEM), 404, "no problem named"),
        ("/v1/evaluate", item(RIGHT) | {"atol": 1}, 422, "atol"),
        ("/v1/evaluate", {"problem": "shifted"}, 422, "kernel_code"),
        ("/v1/evaluate", b"{", 422, "JSON"),
        ("/v1/evaluate", item("#" * 3_000_000), 413, "--max-body-mb"),
        ("/v1/batch", {"items": [item(RIGHT)] * 5}, 413, "at most 4"),
        ("/v1/jobs/absent", None, 404, "no such job"),
        ("/v1/evaluate", item(RIGHT, "absent"), 404, "'absent'. GET /v1/problems"),
        ("/v1/batch", [item(RIGHT)], 422, '{"items": [...]}'),
        ("/v1/jobs", [item(RIGHT)], 422, '{"items": [...]}'),
    ],
    ids=range(13),
)
def test_a_bad_request_names_its_fault(server, path, body, code, said):
    reply = server.call(path, body)
    assert reply.code == code and said in reply.data["detail"]


def test_json_that_is_sent_as_a_form_is_told_of_the_header(server):
    reply = server.call("/v1/evaluate", item(RIGHT), kind="application/x-www-form-urlencoded")
    assert reply.code == 422 and "Content-Type" in reply.data["detail"]


@pytest.mark.parametrize(("path", "token", "code"), [("/v1/evaluate", "wrong", 401), ("/v1/evaluat", TOKEN, 404)])
def test_a_refusal_reaches_a_client_that_is_still_sending(server, path, token, code):
    def slowly():
        for _ in range(5):
            yield b" " * 1000
            time.sleep(0.05)

    request = urllib.request.Request(server.url + path, slowly(), {"Authorization": f"Bearer {token}".encode()})
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(request)
    with refusal.value:
        assert refusal.value.code == code


def test_only_the_token_opens_it(server):
    assert {server.call(path, token="wrong").code for path in ("/v1/problems", "/metrics")} == {401}
    with pytest.raises(ServiceError, match="401"):
        Client(server.url, "wrong").evaluate("shifted", RIGHT)
    assert server.call("/v1/problems").data == {"problems": ["broken", "double", "kills", "shifted"]}
    assert "/v1/evaluate" in server.call("/openapi.json", token="").data["paths"]


def test_another_address_than_loopback_needs_a_token(monkeypatch):
    monkeypatch.delenv("KEVAL_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    assert "Set KEVAL_TOKEN" in str(CliRunner().invoke(command, ["--host", "0.0.0.0"]).exception)


def test_the_trainers_adapters(server, monkeypatch):
    monkeypatch.setenv("KEVAL_TOKEN", TOKEN)
    chat = [{"role": "assistant", "content": f"```python\n{RIGHT}```"}]
    problems = ["shifted", "shifted", "broken"]
    rewards = TRLReward(server.url)(prompts=[""] * 3, completions=[chat, WRONG, RIGHT], problem=problems)
    assert rewards == [1, 0, None]
    verl = {"data_source": "kernels", "solution_str": RIGHT, "extra_info": {}, "url": server.url}
    assert compute_score(ground_truth="shifted", **verl) == {"score": 1, "acc": 1, "judged": 1}
    with pytest.raises(ServiceError, match="could not be judged"):
        compute_score(ground_truth="broken", **verl)
    subprocess.run([sys.executable, "-I", "-S", kevalcli.client.__file__], check=True)  # with no package installed


def test_a_second_sigterm_tells_those_who_wait_to_try_again(tmp_path):
    with ThreadPoolExecutor() as threads, serving(tmp_path) as server:
        batch = threads.submit(server.call, "/v1/batch", {"items": [hanging(0)]})
        one = threads.submit(server.client.evaluate, "shifted", HANGS)
        wait_until(lambda: server.metric("pending") == 2)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.call("/health").code == 503)
        server.process.send_signal(signal.SIGTERM)
        assert batch.result().code == 503 and "gave no answer for 0 s: 503" in str(one.exception())
        assert server.process.wait(120) == 130 and "Traceback" not in (tmp_path / "log").read_text()


def test_sigterm_finishes_what_was_accepted_and_every_result_is_in_the_run_folder(server):
    slow = model("return x", "time.sleep(2)")
    job = f"/v1/jobs/{server.call('/v1/jobs', {'items': [item(slow)]}).data['id']}"
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: server.call("/health").code == 503)
    refused = server.call("/v1/evaluate", hanging(0))
    assert (refused.code, refused.data["detail"]) == (503, "the service is stopping")
    seen = []
    wait_until(lambda: seen.append(server.call(job).data) or seen[-1]["state"] == "done")
    assert server.process.wait(120) == 0
    with open(server.folder / "results-serve/results.csv", encoding="utf-8-sig") as table:
        rows = {row["submission"]: row["status"] for row in csv.DictReader(table)}
    assert rows[seen[-1]["answers"][0]["submission"]] == "incorrect" and "fragile" in rows.values()
