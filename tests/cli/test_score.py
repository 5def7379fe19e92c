import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas
import pytest

from kevalcli.cli import export
from kevalcli.cli.score import command
from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.status import Status
from tests.report.made_up import HOSTILE, assert_inert, failed, invoke, kernelbench, passed, write_run


def scored(*arguments):
    return json.loads(invoke(command, *arguments, "--json").output)


def test_a_ranking_shows_robust_scores_and_the_machines_faults(tmp_path):
    results = [
        passed("relu/ada.py", robust=False),
        passed("add/ada.py", ref=8.0, robust=True),
        passed("relu/bob.py", time=4.0, robust=True),
        failed("add/bob.py", Status.PROBLEM_ERROR),
    ]
    output = invoke(command, write_run(tmp_path, results, problems=[(None, "mul"), (None, "div")])).output
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert lines[0] == "4 problems"
    assert lines[2:5] == [
        "ada 0.500 0.500 0.15-0.85 4.00x 2 0",
        "robust only 0.250 0.250 0.05-0.70 8.00x",
        "bob 0.250 0.000 0.00-0.49 0.50x 2 1",
    ]
    assert "ada minus bob: fast_1 +0.500 (-0.26 to +0.93), within chance" in lines and "bob: 1 not_judged" in lines
    assert "1 problem_error" in output


def test_further_thresholds_and_ks(tmp_path):
    run = write_run(tmp_path, [passed(**kernelbench(1), ref=4.0), failed(**kernelbench(1, 1))])
    (entry,) = scored(run, "--p", 3, "--k", 2)["scores"]
    assert entry["scores"]["fast_p"]["3"]["value"] == 1 and list(entry["scores"]["pass_at_k"]) == ["2"]
    assert "pass@1 0.500" in " ".join(invoke(command, run).output.split())
    assert invoke(command, run, "--p", "nan").exit_code == 2


def test_shards_add_up_and_an_absent_one_is_named(tmp_path):
    shards = [write_run(tmp_path / str(i), [passed(**kernelbench(i))], shard=f"{i}/3") for i in (1, 2)]
    found = scored(*shards, shards[0])
    assert [(entry["entrant"], entry["correct"], entry["samples"]) for entry in found["scores"]] == [("model", 2, 1)]
    assert "3/3" in found["notes"][0]


def test_two_runs_of_one_entrant_each_compete(tmp_path):
    old = write_run(tmp_path / "old", [failed("relu/a.py")])
    new = write_run(tmp_path / "new", [passed("relu/a.py")])
    assert [(entry["entrant"], entry["correct"]) for entry in scored(old, new)["scores"]] == [
        ("a (new)", 1),
        ("a (old)", 0),
    ]


def test_what_makes_scores_unlike_is_said(tmp_path):
    first = write_run(tmp_path / "first", [passed("relu/a.py", time=None), failed("stray.py", Status.INVALID)])
    second = write_run(
        tmp_path / "second", [passed("relu/b.py")], device="Other", trials=1, missing=[passed("add/b.py")]
    )
    notes = " ".join(scored(first, second)["notes"])
    for part in ("unlike devices", "settings: trials", "unfinished", "no problem", "not timed"):
        assert part in notes


def test_an_entrants_name_stays_text(tmp_path):
    run = write_run(tmp_path, [passed(entrant=f"::{HOSTILE}"), passed("relu/b.py")])
    for flags in ([], ["--full"], ["--json"], *(["--format", kind] for kind in ("csv", "markdown", "latex"))):
        assert_inert(invoke(command, run, *flags).output)


def test_a_run_without_rows_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="no rows"):
        invoke(command, write_run(tmp_path, [], missing=[passed()]))


@pytest.fixture
def two_models(tmp_path):
    """ada solves problems 1 to 3 of 10, the last with libraries. bob solves 1, and fails 2."""

    def file(model, number):
        fields = kernelbench(number, entrant="runs")
        return fields | {"name": f"{model}/{fields['name']}"}

    results = [passed(**file("ada", n), own_kernel_share=share) for n, share in ((1, 1.0), (2, 0.5), (3, 0.0))]
    results += [passed(**file("bob", 1), ref=4.0, own_kernel_share=1.0), failed(**file("bob", 2))]
    return write_run(tmp_path / "run", results, problems=[(1, f"{n}_Op") for n in range(1, 11)])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [("ada", 3, 10), ("bob", 1, 10)]),
        (["--attempted"], [("ada", 3, 3), ("bob", 1, 3)]),
        (["--attempted", "--entrant", "b*"], [("bob", 1, 2)]),
        (["--only", "L1/2-5", "--only", "9_op"], [("ada", 2, 5), ("bob", 0, 5)]),
        (["--name", "Model A=a*", "--level", 1], [("Model A", 3, 10), ("bob", 1, 10)]),
    ],
)
def test_entrants_and_problems_are_chosen_with_no_new_run(two_models, flags, expected):
    found = scored(two_models, "--group-by", "folder", *flags)
    assert [(entry["entrant"], entry["correct"], entry["problems"]) for entry in found["scores"]] == expected
    assert any("Nobody attempted" in note for note in found["notes"]) == ("--attempted" not in flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "gelu"], "no problem is called 'gelu'"),
        (["--only", "9"], "no submission is left"),
        (["--level", 4], "Levels: 1"),
        (["--versus", "cy"], "have: runs/ada, runs/bob"),
        (["--versus", "*"], "takes one entrant"),
        (["--name", "ada"], "NAME=GLOB"),
        (["--output", "table.docx"], "names no format"),
        (["--format", "pdf"], "--output"),
    ],
)
def test_a_wrong_request_names_the_way_out(two_models, flags, message):
    with pytest.raises(UsageError, match=message):
        invoke(command, two_models, *flags)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["runs"] * 5),
        (["--level", 1], ["runs"] * 5),
        (["--entrant", "runs/bob"], ["runs/bob"] * 2),
        (["--entrant", "runs"], ["runs/ada"] * 3 + ["runs/bob"] * 2),
        (["--name", "B=runs/bob"], ["B"] * 2 + ["runs/ada"] * 3),
    ],
)
def test_an_export_knows_the_entrants_that_scores_list(two_models, flags, expected):
    table = pandas.read_csv(io.StringIO(invoke(export.command, two_models, "--format", "csv", *flags).stdout))
    assert sorted(table.entrant) == expected


def test_the_tables_hold_the_scores_the_differences_and_the_failures(two_models, tmp_path):
    for name in ("t.csv", "t.md", "t.tex"):
        said = invoke(command, two_models, "--group-by", "folder", "-o", tmp_path / name).stderr
        assert "Nobody attempted 7 of the 10" in said
    table = pandas.read_csv(tmp_path / "t.csv").query("score == 'fast_1' and counting == 'own kernels'")
    assert table.fillna({"versus": ""})[["entrant", "versus", "value"]].values.tolist() == [
        ["ada", "", 0.2],
        ["bob", "", 0.1],
        ["ada", "bob", 0.1],
    ]
    markdown, latex = ((tmp_path / name).read_text() for name in ("t.md", "t.tex"))
    assert "| ada | all passes | 0.300 (0.11-0.60) | 0.300 (0.11-0.60) | 2.00x (2.00-2.00) |" in markdown
    assert r"bob & all passes & \begin{tabular}[t]{@{}r@{}}$+$0.200 \\[-3pt] \scriptsize ($-$0.15 to $+$0.48)" in latex
    assert "| wrong_values | bob | 1 |" in markdown


@pytest.mark.parametrize("suffix", [".json", ".csv", ".md", ".tex", ".svg", ".pdf", ".png"])
def test_a_file_is_written_again_and_no_other_is_written_over(two_models, tmp_path, suffix):
    ours, theirs = tmp_path / f"ours{suffix}", tmp_path / f"theirs{suffix}"
    invoke(command, two_models, "-o", ours)
    first = ours.read_bytes()
    invoke(command, two_models, "-o", ours)
    theirs.write_text("my paper")
    with pytest.raises(UsageError, match="did not write it"):
        invoke(command, two_models, "-o", theirs)
    assert (ours.read_bytes(), theirs.read_text()) == (first, "my paper")


def test_the_figure_names_entrants_as_they_are_written(two_models):
    svg = invoke(command, two_models, "--format", "svg", "--name", r"_$\x$ <b>=*ada").stdout_bytes
    texts = set(ElementTree.fromstring(svg).itertext())
    assert {r"_$\x$ <b>", "runs/bob", "own kernels", "Level 1: 10 problems"} <= texts


def test_the_legend_leaves_out_a_curve_that_lies_under_another(two_models):
    svg = invoke(command, two_models, "--format", "svg", "--group-by", "folder", "--entrant", "bob").stdout_bytes
    assert {"bob", "own kernels"} & set(ElementTree.fromstring(svg).itertext()) == {"bob"}


def test_a_pass_below_the_floor_is_named_beside_the_scores(tmp_path):
    results = [passed("relu/ada.py", warnings=("less work",), notices=(Code.BELOW_FLOOR,)), passed("relu/bob.py")]
    output = " ".join(invoke(command, write_run(tmp_path, results)).output.split())
    assert "earn their speedup: ada on relu." in output


def test_a_full_latex_table_comes_in_parts_that_hold_every_figure(two_models):
    latex = invoke(command, two_models, "--full", "--format", "latex").stdout
    parts = [titles.split(" & ") for titles in re.findall(r"^Entrant & Passes & (.*) \\\\$", latex, re.MULTILINE)]
    assert parts == [
        ["fast$_{0}$", "fast$_{0.5}$", "fast$_{0.8}$", "fast$_{1}$"],
        ["fast$_{1.5}$", "fast$_{2}$", "geomean"],
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page_whatever_an_entrant_is_called(two_models, tmp_path):
    invoke(command, two_models, "--full", "-o", tmp_path / "table.tex", "--name", r"[a]_&%$#{~^\undefined=*bob")
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    done = subprocess.run(["pdflatex", "-halt-on-error", paper], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("suffix", "notes"), [("png", 1), ("pdf", 1), ("svg", 0)])
def test_names_that_the_font_lacks_get_one_note(tmp_path, suffix, notes):
    run = write_run(tmp_path / "run", [passed(f"relu/{name}.py") for name in ("通义", "模型", "Zoë")])
    output = invoke(command, run, "-o", tmp_path / f"curves.{suffix}").output
    assert output.count("--name") == notes and "Zoë" not in output
