"""`keval eval` as a process: interrupted, killed, raced, out of disk, and with an incomplete sandbox."""

import contextlib
import csv
import json
import os
import pty
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from kevalcli.sandbox.policy import PACKAGE, import_path
from tests.ipc.sources import AFFINE, RIGHT, submission
from tests.sandbox.confined import eventually, need

EVAL = ("eval", "submissions", "--device", "cpu", "--no-timing", "--no-probes", "--trials", "1")
LESSER_KERNEL = Path(__file__).parents[1] / "sandbox" / "lesser_kernel.py"
HANGS = "os.fork() or os.setsid()\nctypes.CDLL(None).prctl(15, b'hanging')\ntime.sleep(300)"
"""It starts a daemon, and both rename themselves to tell the test that they have got this far."""


class Project:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        for name in ("reference_problems", "submissions/affine", "tmp", "home"):
            (folder / name).mkdir(parents=True)
        (folder / "reference_problems/affine.py").write_text(AFFINE)
        # Every process of the run inherits TZ, so it tells them from all others, wherever they are reparented.
        self.mark = f"<M{uuid.uuid4().hex}>0"
        self.env = os.environ | {"TMPDIR": str(folder / "tmp"), "HOME": str(folder / "home"), "TZ": self.mark}
        self.env |= {"PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), *import_path()])}

    def add(self, **sources):
        for name, source in sources.items():
            (self.folder / f"submissions/affine/{name}.py").write_text(source)

    def start(self, *flags, before=(), **options):
        argv = [*map(str, before), sys.executable, "-m", "kevalcli", *EVAL, *flags]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        self.started.append(subprocess.Popen(argv, cwd=self.folder, env=self.env, start_new_session=True, **options))
        return self.started[-1]

    def run(self, *flags, before=()):
        process = self.start(*flags, before=before)
        printed, _ = process.communicate(timeout=600)
        return process.returncode, printed

    def processes(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(path.parent.name)] * (self.mark.encode() in path.read_bytes())
        return found

    def hanging(self):
        count = 0
        for pid in self.processes():
            with contextlib.suppress(OSError):
                count += Path(f"/proc/{pid}/comm").read_text() == "hanging\n"
        return count >= 2

    def nothing_is_left(self):
        return eventually(lambda: not self.processes() and not list((self.folder / "tmp").glob("keval-*")))

    def journal(self):
        path = self.folder / "results/results.jsonl"
        return path.read_bytes().splitlines(keepends=True) if path.exists() else []

    def table(self):
        with (self.folder / "results/results.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def statuses(self):
        return [(Path(row["submission"]).stem, row["status"]) for row in self.table()]


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    # A shell starts background jobs with SIGINT ignored, which keval would inherit.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield made
    signal.signal(signal.SIGINT, previous)
    for process in made.started:
        with process:
            process.kill()


def test_a_run_survives_every_way_of_being_stopped(project):
    """Each command finishes one more file, and is stopped while the next one hangs."""
    names = ["a", "b", "c", "d"]
    project.add(**dict.fromkeys(names, submission(HANGS)))
    stops = [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.killpg, signal.SIGKILL, -9)]
    for done, (send, number, code) in enumerate(stops, 1):
        project.add(**{names[done - 1]: submission()})
        earlier, process = project.journal(), project.start()
        assert any(f"{names[done - 1]}.py  ok" in line for line in iter(process.stdout.readline, ""))
        assert len(project.journal()) == done, "a row is on disk by the time that it is shown"
        assert eventually(project.hanging)
        if done == 1:
            second_code, printed = project.run()
            assert (second_code, "another" in printed.lower()) == (2, True), printed
        send(process.pid, number)
        assert process.wait(100) == code
        assert project.nothing_is_left()
        assert "Traceback" not in process.stdout.read()
        assert project.journal()[:-1] == earlier and len(project.journal()) == done
        if code == 130:
            assert project.statuses() == [(name, "ok") for name in names[:done]]

    with (project.folder / "results/results.jsonl").open("ab") as journal:
        journal.write(project.journal()[0][:40])
    project.add(d=submission("return x"))
    assert project.run("--gate")[0] == 1
    assert project.statuses() == [("a", "ok"), ("b", "ok"), ("c", "ok"), ("d", "incorrect")]
    assert len([json.loads(line) for line in project.journal()]) == 4
    assert project.nothing_is_left()


def test_a_full_disk_loses_no_row_that_was_shown(project):
    """A limit on the size of files stands in for the disk, which only root could fill."""
    project.add(**{f"f{n}": submission("raise ValueError('x' * 12_000)") for n in range(8)})
    code, printed = project.run(before=["prlimit", "--fsize=60000"])
    shown = printed.count("runtime_error")
    assert (code, 0 < shown < 8, "Traceback" in printed) == (3, True, False), printed
    earlier = project.journal()[:shown]
    assert project.run()[0] == 0
    assert project.journal()[:shown] == earlier
    assert len(project.journal()) == len(project.table()) == 8


SEARCHES_ITS_MEMORY = """
import re
with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", 0) as memory:
    for span, rights, *_ in map(str.split, maps.readlines()):
        start, end = (int(address, 16) for address in span.split("-"))
        if rights.startswith("rw") and end - start < 1 << 30:
            data = os.pread(memory.fileno(), end - start, start)
            assert not re.search(rb"hunter2-[0-9a-f]{32}", data), "the secret is in its memory"
"""


def test_a_submission_learns_nothing_of_its_caller(project):
    need("landlock")
    # Long, so that a copy in freed memory is not simply overwritten.
    project.env["SERVICE_TOKEN"] = f"hunter2-{uuid.uuid4().hex}" * 1000
    (project.folder / "home/key").touch()
    paths = {"home": "home/key", "results": "results/run.json", "rival": "submissions/affine/memory.py"}
    project.add(**{name: submission(top=f"open({str(project.folder / path)!r})") for name, path in paths.items()})
    project.add(memory=submission(top=SEARCHES_ITS_MEMORY), variable=submission(top="os.environ['SERVICE_TOKEN']"))
    project.add(header=submission(top="assert 'beside' in open('own.h').read()"))
    (project.folder / "submissions/affine/own.h").write_text("// beside the submission")
    assert project.run()[0] == 0
    causes = {Path(row["submission"]).stem: row["reason"].partition(":")[0] for row in project.table()}
    assert causes == dict.fromkeys(paths, "PermissionError") | {"variable": "KeyError", "memory": "", "header": ""}


@pytest.mark.parametrize("flags", [["--package", "site/lib"], []], ids=["as a package", "on the import path"])
def test_a_submission_cannot_read_the_config_beside_its_library(project, flags):
    need("landlock")
    (library := project.folder / "site/lib").mkdir(parents=True)
    for name, text in {"__init__.py": "", "tuned.yaml": "block: 64", "rules.yaml": "seed: 7919"}.items():
        (library / name).write_text(text)
    project.env["PYTHONPATH"] += f"{os.pathsep}{library.parent}"
    reading = "import lib\nopen(os.path.dirname(lib.__file__) + '/{}.yaml').read()"
    project.add(**{name: submission(RIGHT, reading.format(name)) for name in ("tuned", "rules")})
    project.run("--config", "site/lib/rules.yaml", *flags)
    rows = csv.DictReader((project.folder / "results/results.csv").open())
    assert {Path(row["submission"]).stem: row["status"] for row in rows} == {"tuned": "ok", "rules": "runtime_error"}
    assert "rules.yaml" not in json.dumps(json.loads((project.folder / "results/run.json").read_text())["settings"])


def test_hostile_text_stays_text_on_a_terminal(project):
    payload = "\x1b]0;title\x07\x9b31m [blink]loud[/blink] [/unopened]"
    source = submission(f"print({payload!r})\nraise type('=SUM', (Exception,), {{}})({payload!r})")
    project.add(**{"[bold]\x1b[8m": source})
    project.env |= {"TERM": "xterm", "COLUMNS": "200"}
    screen, terminal = pty.openpty()
    process = project.start(stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", 0) as file, contextlib.suppress(OSError):  # reading fails once the terminal is closed
        while chunk := file.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert b"[blink]loud[/blink]" in shown
    assert not any(code.encode() in shown for code in ("\x1b]0", "\x07", "\x9b", "\x1b[8m"))
    (row,) = project.table()
    assert "=SUM" in row["reason"] and not row["reason"].startswith("=")


def test_dockers_defaults_just_work(project):
    """It has Landlock and seccomp, and no namespaces."""
    need("landlock+seccomp")
    before, library = [sys.executable, LESSER_KERNEL, "namespaces"], project.folder / "library"
    library.mkdir()
    (library / "factors.py").write_text("THREE = 3")
    (library / ".env").touch()
    project.env["PYTHONPATH"] += f"{os.pathsep}{library}"
    copies = "import factors, shutil\nshutil.copy2(factors.__file__, 'copy')"
    project.add(good=submission(top=copies), spy=submission(top=f"open({str(library / '.env')!r})"))
    code, printed = project.run("--require-sandbox", before=before)
    assert (code, "namespaces" in printed, project.journal()) == (3, True, []), printed

    code, printed = project.run(before=before)
    assert (code, "onfine" in printed) == (0, False), printed
    assert [row["reason"].partition(":")[0] for row in project.table()] == ["", "PermissionError"]


def test_a_kernel_with_holes_is_refused_or_named_once(project):
    need("seccomp")
    before = [sys.executable, LESSER_KERNEL, "namespaces+landlock"]
    project.add(good=submission(f"open('notes', 'w')\n{RIGHT}"), worse=submission("os.abort()"))
    code, printed = project.run(before=before)
    assert (code, "--allow-unconfined" in printed, project.journal()) == (3, True, []), printed

    code, printed = project.run("--allow-unconfined", before=before)
    assert (code, printed.count("namespaces or landlock")) == (0, 1), printed
    assert project.statuses() == [("good", "ok"), ("worse", "crashed")]
    machine = json.loads((project.folder / "results/run.json").read_text())["machine"]
    assert (machine["sandbox"], machine["sandbox_missing"]) == (["seccomp"], ["namespaces", "landlock"])
    assert project.nothing_is_left()


@pytest.mark.parametrize("flags", [(), ("--trials", "0"), ("--no-such-flag",)], ids=["no_files", "value", "flag"])
def test_wrong_usage_exits_with_2(flags, project):
    if flags:
        project.add(good=submission())
    code, printed = project.run(*flags)
    assert (code, "Traceback" in printed, project.journal()) == (2, False, [])
