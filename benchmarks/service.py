"""Send the files under REPLIES to `keval serve` from many clients, kill its judge, and compare with `keval eval`.

The clients run in a Python that sees no installed package. Both sides find every build in the cache, and each is timed
from its start to its last result. It exits with 1 unless every reply gets one answer, with `keval eval`'s status.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from pathlib import Path

import click
from command import timed_keval

import kevalcli.client
from kevalcli.core.paths import cache_dir
from kevalcli.core.settings import Settings
from kevalcli.intake import discover
from kevalcli.store import load_run

CLIENTS = """
import itertools, json, runpy, sys
client = runpy.run_path(sys.argv[1])["Client"](sys.argv[2], concurrency=int(sys.argv[3]))
with open(sys.argv[4]) as table:
    rows = list(itertools.islice(itertools.cycle(map(json.loads, table)), int(sys.argv[6])))
answers = client.evaluate_many([row["problem"] for row in rows], [row["kernel_code"] for row in rows])
with open(sys.argv[5], "w") as out:
    json.dump(answers, out)
"""


def write_table(path: Path, replies: tuple[Path, ...], problems: Path, count: int | None) -> int:
    """A comment makes each row a source of its own, or the service would evaluate a repeat only once."""
    found = discover(replies, Settings(problems=str(problems))).submissions
    usable = [s for s in found if s.problem and s.source and not s.files]
    chosen = list(itertools.islice(itertools.cycle(usable), count or len(usable)))
    with path.open("w") as table:
        for n, s in enumerate(chosen):
            print(
                json.dumps({"problem": s.problem.name, "sample": n, "kernel_code": f"{s.source}\n# {n}\n"}), file=table
            )
    return len(chosen)


def judges_under(pid: int) -> list[int]:
    """A judge is the last in its line of descent to hold the file by which it reports to the engine."""
    found = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            found += [judge for child in listing.read_text().split() for judge in judges_under(int(child))]
        if not found and any("keval-judge" in os.path.realpath(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()):
            return [pid]
    return found


def total(url: str, metric: str) -> float:
    with urllib.request.urlopen(f"{url}/metrics") as response:
        return sum(map(float, re.findall(rf"^keval_{metric}_total\S* (\S+)", response.read().decode(), re.M)))


def serve(
    table: Path, count: int, requests: int, clients: int, kills: int, flags: list[str]
) -> tuple[list[dict], float, str]:
    """The answers, the seconds that they took, and what the service counted."""
    log, answers = table.with_name("serve.log"), table.with_name("answers.json")
    started, killed = time.perf_counter(), 0
    with log.open("w") as stderr:
        argv = [sys.executable, "-m", "kevalcli", "serve", "--port", "0", "--out", table.with_name("served"), *flags]
        server = subprocess.Popen(argv, stderr=stderr, env=os.environ | {"KEVAL_TOKEN": ""})
    try:
        while not (address := re.search(r"http://\S+(?=\n)", log.read_text())):
            if server.poll() is not None:
                raise click.ClickException(log.read_text())
            time.sleep(0.02)
        url = address[0]
        arguments = [kevalcli.client.__file__, url, str(clients), table, answers, str(requests)]
        sending = subprocess.Popen([sys.executable, "-I", "-S", "-c", CLIENTS, *arguments])
        while killed < kills and sending.poll() is None:
            time.sleep(0.2)
            due = total(url, "evaluations") >= count * (killed + 1) / (kills + 1)
            if due and (judges := [pid for pid in judges_under(server.pid) if pid != server.pid]):
                os.kill(judges[0], signal.SIGKILL)
                killed += 1
        if sending.wait():
            raise click.ClickException(f"a client failed. The service said:\n{log.read_text()}")
        seconds = time.perf_counter() - started
        counted = f"{total(url, 'evaluations'):g} evaluations, {killed} kills, {total(url, 'retries'):g} retries"
    finally:
        server.terminate()
        server.wait()
    return json.loads(answers.read_text()), seconds, counted


@click.command(help=__doc__)
@click.argument("replies", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--problems", type=Path, metavar="DIR", default=Path(__file__).parents[1] / "reference_problems")
@click.option("--count", type=click.IntRange(1), help="Distinct replies, repeating the files if need be.  [each once]")
@click.option("--requests", type=click.IntRange(1), help="Send this many, so that some are sent again.  [--count]")
@click.option("--clients", type=click.IntRange(1), default=32, show_default=True)
@click.option("--kills", type=click.IntRange(0), default=2, show_default=True)
@click.option("--config", type=click.Path(exists=True), help="Settings for both sides.")
def main(
    replies: tuple[Path, ...],
    problems: Path,
    count: int | None,
    requests: int | None,
    clients: int,
    kills: int,
    config: str | None,
) -> None:
    flags = ["--problems", str(problems), *(["--config", config] if config else [])]
    with tempfile.TemporaryDirectory(prefix="keval-service-") as scratch:
        table = Path(scratch, "replies.jsonl")
        count = write_table(table, replies, problems, count)
        timed_keval(cache_dir(), "build", table, *flags)
        answers, served_s, counted = serve(table, count, max(requests or 0, count), clients, kills, flags)
        click.echo(f"keval serve  {served_s:7.1f} s  {count / served_s:.2f} replies a second  {counted}")
        eval_s = timed_keval(cache_dir(), "eval", table, "--out", Path(scratch, "evaluated"), *flags)
        rows = sorted(load_run(Path(scratch, "evaluated")).results, key=lambda row: row.sample)
        saved = len(load_run(Path(scratch, "served")).results)
    click.echo(f"keval eval   {eval_s:7.1f} s  {count / eval_s:.2f} replies a second")
    click.echo(
        f"The service has {eval_s / served_s:.0%} of its throughput, and saved {saved} rows for {count} replies."
    )
    click.echo(", ".join(f"{n} {status}" for status, n in Counter(a["status"] for a in answers).most_common()))
    differing = [(row, a) for row, a in zip(itertools.cycle(rows), answers) if row.status != a["status"]]
    for row, answer in differing:
        click.echo(
            f"Reply {row.sample}: {row.status} ({row.reason}), but served {answer['status']} ({answer['reason']})"
        )
    click.echo(f"{len(answers) - len(differing)} of {len(answers)} answers have `keval eval`'s status.")
    sys.exit(bool(differing) or saved != count or len(rows) != count)


if __name__ == "__main__":
    main()
