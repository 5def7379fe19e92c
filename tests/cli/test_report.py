import base64
import gzip
import re
import typing
from dataclasses import replace

import pytest

from kevalcli.cli.report import command
from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.sections import KernelStat
from kevalcli.store.headers import describe_includes
from tests.report.made_up import failed, invoke, passed, write_run
from tests.report.scored import fragile, workloads


def unpacked(path):
    page = path.read_text()
    blocks = re.findall(r'<script type="text/plain"[^>]*>(.*?)</script>', page)
    assert len(blocks) > 1
    return re.sub("|".join(map(re.escape, blocks)), "", page) + "".join(
        gzip.decompress(base64.b64decode(block)).decode() for block in blocks
    )


def test_several_runs_make_one_page_that_is_the_same_every_time(tmp_path):
    runs = [write_run(tmp_path / name, [passed(f"relu/{name}.py")], source=f"# by {name}") for name in ("ada", "bob")]
    for name in ("first.html", "second.html"):
        invoke(command, *runs, "--output", tmp_path / name, "--title", "A & B")
    page = unpacked(tmp_path / "first.html")
    assert "# by ada" in page and "# by bob" in page and "<h1>A &amp; B</h1>" in page
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()


def telling(outcome, secret):
    """With the secret in each text that is not the file's name, and in each figure that is not a time or an energy."""
    values = {str: f"n={secret}", int | None: secret, float | None: float(secret), tuple[str, ...]: (f"n={secret}",)}
    values |= {tuple[float, ...]: (float(secret),), tuple[KernelStat, ...]: (KernelStat(f"n={secret}", secret, 1.0),)}
    shown = re.compile(r"submission|origin|problem|entrant|level|sample$|trials|(ref_)?(time|energy)_|.*speedup")
    hints = typing.get_type_hints(type(outcome))
    changes = {name: values[hint] for name, hint in hints.items() if hint in values and not shown.match(name)}
    if "includes" in changes:
        changes["includes"] = (describe_includes([f"#include <n={secret}>"], []),)
    return replace(outcome, notices=(Code.NOISY,), **changes)


def test_without_sources_no_byte_depends_on_a_workload_or_on_what_a_submission_chose(tmp_path):
    def page(secret, *flags):
        each = tuple(telling(workload, secret + n) for n, workload in enumerate(workloads({"a": 2.0, "b": 3.0})))
        rows = [replace(telling(row, secret), workloads=each) for row in (passed(), failed(), fragile())]
        listed = [{"n": secret}]
        settings = {"seed": secret, "workloads": listed, "per_problem": {"relu": {"workloads": listed}}}
        run = write_run(tmp_path / str(secret) / "run", rows, source=f"n = {secret}", **settings)
        invoke(command, run, "-o", tmp_path / "r.html", *flags)
        return re.sub(r"\d{4}-\d\d-\d\d(T[\d:+]+)?", "", unpacked(tmp_path / "r.html"))

    public = page(7310, "--no-sources")
    assert public == page(9420, "--no-sources")
    assert all(part in public for part in ("relu/b.py", "workload 2", "wrong_values"))
    assert '"n=7311"' in page(7310)


def test_a_page_never_replaces_a_submission_or_a_runs_file(tmp_path):
    run = write_run(tmp_path / "run", [passed()])
    (tmp_path / "kernel.py").write_text("class ModelNew: ...")
    for path in (tmp_path / "kernel.py", run / "results.csv"):
        before = path.read_bytes()
        with pytest.raises(UsageError, match="Choose another"):
            invoke(command, run, "-o", path)
        assert path.read_bytes() == before
