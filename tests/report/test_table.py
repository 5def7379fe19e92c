import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from kevalcli.core.notices import Code
from kevalcli.core.status import Status
from kevalcli.report import units
from kevalcli.report.progress import Progress
from kevalcli.report.rows import problem_name
from kevalcli.report.table import print_table
from tests.report.made_up import HOSTILE, assert_inert, capture, failed, passed
from tests.report.versions import fragile, twelve


def table(results, width=80):
    console = capture(width)
    print_table(results, console)
    return console.file.getvalue()


def test_a_run_reads_as_a_table():
    cost = {"launches": 1, "ref_launches": 3, "energy_mj": 0.5, "ref_energy_mj": 1200.0}
    results = [
        failed("relu/tail.py"),
        passed("relu/slow.py", time=4.0, robust=False, failed_probes=("signed", "large"), **cost),
        passed("relu/fast.py", time=0.0125, **cost),
        failed("add/cuda.py", Status.SKIPPED, "needs a GPU"),
    ]
    assert table(results).splitlines() == [
        "submission  status     time  speedup  95% interval  launches  energy",
        "add",
        "  cuda.py   skipped",
        "    needs a GPU",
        "relu        ref     2.00 ms                                3  1.20 J",
        "  fast.py   ok      12.5 us     160x       158-162         1  500 uJ",
        "  slow.py   ok*     4.00 ms    0.50x     0.49-0.51         1  500 uJ",
        "    * fragile: fails on probes: signed, large",
        "  tail.py   incorrect",
        "    3 of 8 elements differ",
        "",
        "4 submissions: 2 ok (1 fragile, 1 faster than the reference), 1 incorrect, 1",
        "  skipped",
    ]


def test_a_fragile_row_keeps_its_figures_and_counts_as_a_failure():
    assert table([fragile(), passed("relu/b.py", time=4.0)]).splitlines()[2:] == [
        "  b.py      ok       4.00 ms    0.50x     0.49-0.51",
        "  a.py      fragile  1.00 ms    2.00x     1.98-2.02",
        "    fails the probe signed",
        "",
        "2 submissions: 1 ok, 1 fragile",
    ]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (twelve(n7=passed(time=4.0)), "12 workloads, from 0.50x at n7 to 2.00x"),
        (twelve(n3=failed(), n7=failed()), "fails 2 of 12 workloads: n3; n7"),
        (passed(backward=True), "include the backward pass"),
        (passed(reduced_speedup=0.9, warnings=("any words",), notices=(Code.REDUCED_PRECISION,)), "0.90x against"),
    ],
)
def test_a_row_says_what_its_line_hides(row, said):
    assert said in table([row])


@pytest.mark.parametrize("width", [60, 80, 120])
def test_long_names_and_reasons_fit_and_no_figure_is_cut(width):
    results = [
        passed("p" * 90 + "/" + "漢" * 70 + ".py", launches=1000, energy_mj=12.0),
        passed("level_1_problem_100_sample_0_kernel.py", problem="100_HingeLoss", level=1),
        failed("relu/b.py", Status.INTERNAL_ERROR, "word " * 5000),
    ]
    output = table(results, width)
    assert max(map(cell_len, output.splitlines())) <= width
    assert "level_1_problem_100_sample_0_kernel.py" in output
    assert all(figure in output for figure in ("1.00 ms", "2.00x", "1,000", "12.0 mJ"))
    assert len(output.splitlines()) < 22


def test_problems_sort_by_level_and_number():
    names = [(2, "1_Conv"), (1, "10_Matmul"), (1, "2_Relu")]
    output = table([passed(f"{name}/a.py", level=level) for level, name in names])
    assert output.index("L1/2_Relu") < output.index("L1/10_Matmul") < output.index("L2/1_Conv")


def test_warnings_that_repeat_are_said_once():
    warnings = ("not measured: energy: no NVML", "zeros pass on this problem")
    codes = (Code.NOT_MEASURED, Code.WEAK_PROBLEM, Code.NOISY)
    output = table([passed(f"relu/{name}.py", warnings=(*warnings, f"only {name}"), notices=codes) for name in "abc"])
    assert output.count("no NVML") == output.count("zeros pass") == output.count("only b") == 1
    assert "energy" not in output.splitlines()[0]


def test_files_of_one_name_show_their_origin():
    output = table([passed(origin="monday"), passed(origin="friday")])
    assert "monday/relu/a.py" in output and "friday/relu/a.py" in output


def test_an_empty_run_says_so():
    assert table([]) == "0 submissions\n"


@pytest.mark.parametrize("width", range(40, 100, 7))
def test_text_from_a_submission_stays_text(width):
    output = table([failed("::error::p/::error::a.py", reason=HOSTILE, warnings=(HOSTILE,))], width)
    assert_inert(output)
    assert "markup[/]" in output


def test_a_terminal_that_lacks_a_character_gets_an_escape():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_table([failed("relu/é.py")], Console(file=stream))
    assert b"\\xe9.py" in stream.buffer.getvalue()


def test_progress_in_a_log_is_one_plain_line_a_row():
    console = capture()
    with Progress(12, 8, console) as progress:
        progress.advance(passed())
        progress.note("building [3] files")
        progress.advance(failed(reason=HOSTILE))
    first, note, last = console.file.getvalue().splitlines()
    assert (first, note) == ("[ 9/12] relu/a.py  ok  1.00 ms  2.00x", "building [3] files")
    assert last.startswith("[10/12] relu/b.py  incorrect")
    assert_inert(last)


def test_progress_tells_files_of_one_name_apart():
    console = capture()
    with Progress(1, 0, console, names_origins=True) as progress:
        progress.advance(passed(origin="qwen"))
    assert console.file.getvalue().startswith("[1/1] qwen/relu/a.py  ok")


def test_progress_on_a_terminal_is_a_bar_that_gives_the_cursor_back():
    console = capture(terminal=True)
    with pytest.raises(KeyboardInterrupt), Progress(3, 1, console) as progress:
        progress.advance(passed())
        progress.note("a note")
        raise KeyboardInterrupt
    output = console.file.getvalue()
    assert "2/3" in output and "a note" in output and "relu/a.py" not in output
    assert "\x1b[?25h" in output


@pytest.mark.parametrize(
    ("ms", "text"),
    [(None, ""), (0.0, "0 us"), (0.0013, "1.30 us"), (0.9996, "1.00 ms"), (99.96, "100 ms"), (1234.0, "1.23 s")],
)
def test_durations_have_three_digits(ms, text):
    assert units.duration(ms) == text


@pytest.mark.parametrize("name", ["22_Tanh", "level2/22_Tanh", "Level_2/22_Tanh"])
def test_a_problems_level_is_named_once(name):
    assert problem_name(name, 2) == "L2/22_Tanh"
