import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kevalcli.core.errors import UsageError

CODE = "class ModelNew:\n    mark = 'é\u2028'\n"
ROWS = [
    {"problem": "relu", "kernel_code": CODE, "entrant": "zoë", "sample": 4},
    {"problem": "softmax", "kernel_code": CODE, "entrant": None, "sample": None},
]
EXPECTED = [("relu/zoë/4", "relu", "zoë", 4), ("softmax/log/0", "softmax", "log", 0)]


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        jsonl(ROWS),
        jsonl(ROWS).encode("utf-8-sig"),
        jsonl(ROWS).replace("\n", "\r\n\r\n").rstrip(),
        jsonl(ROWS).replace("null", "NaN").replace(": 4", ": 4.0"),
        jsonl(ROWS).replace(": 4", ': " 4"').replace("kernel_code", "Kernel Code"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
    ],
    ids=["plain", "bom", "crlf", "pandas", "typed", "array", "pretty array"],
)
def test_jsonl_as_people_save_it(project, content):
    project.write("log.jsonl", content=content)
    assert project.rows("log.jsonl") == EXPECTED
    assert {s.source for s in project.find("log.jsonl").submissions} == {CODE}


def test_parquet_with_binary_and_other_columns(project):
    pq.write_table(
        pa.Table.from_pylist([row | {"kernel_code": CODE.encode(), "x": [1]} for row in ROWS]), "log.parquet"
    )
    assert project.rows("log.parquet") == EXPECTED
    assert {s.source for s in project.find("log.parquet").submissions} == {CODE}


@pytest.mark.parametrize(
    "problem",
    [{"problem": name} for name in ("2_Conv", "2_Conv.py", "KernelBench/level2/2_Conv.py", "L2/2", "level_2_problem_2")]
    + [{"problem": 2, "level": 2}, {"problem": 2.0, "level": "level2"}]
    + [{"level": 2, "problem_id": 2} | more for more in ({}, {"name": "2_Conv", "reference_code": "class Model: ..."})],
)
def test_the_ways_to_name_a_problem(project, problem):
    project.write("log.jsonl", content=jsonl([problem | {"kernel_code": CODE}]))
    assert project.rows("log.jsonl", problems="kb")[0][1] == "2_Conv"


def test_a_number_that_pandas_saved_as_a_float_pairs_unless_a_problem_has_that_name(project):
    source = "def reference(x): ...\ndef get_inputs(): ...\n"
    for name in ("1.0", "1_Add", "7", "19_ReLU"):
        project.write(f"numbered/{name}.py", content=source)
    project.write("log.csv", content="problem,kernel_code\n1.0,x = 1\n7.0,x = 1\n19.0,x = 1\n,x = 1\n")
    assert {row[1] for row in project.rows("log.csv", problems="numbered")[:3]} == {"1.0", "7", "19_ReLU"}
    project.write("own.csv", content=f'problem,kernel_code,reference_code\n19.0,x = 1,"{source}"\n')
    assert [problem.number for problem in project.find("own.csv").problems] == [19]


def test_samples_are_numbered_around_those_given_and_names_outlive_new_rows(project):
    rows = [{"problem": "relu", "kernel_code": CODE} | extra for extra in ({}, {"sample": 0}, {}, {"sample": 0})]
    project.write("log.jsonl", content=jsonl(rows))
    before = project.find("log.jsonl").submissions
    assert [s.name for s in before] == ["relu/log/0", "relu/log/0#2", "relu/log/1", "relu/log/2"]
    assert "earlier row" in before[1].notices[0].text
    project.write("log.jsonl", content=jsonl([ROWS[1], *rows]))
    assert project.find("log.jsonl").submissions[:4] == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"problem": "19", "kernel_code": "x', "line 2 is not valid JSON"),
        (b"7", "not a JSON object"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"problem": "19", "kernel_code": "\xe9"}', "not valid UTF-8"),
        (b'{"problem": "19", "kernel_code": null}', "is empty"),
        (b'{"problem": "19", "kernel_code": ["x"]}', "should be text"),
        (b'{"problem": "19", "kernel_code": "x", "sample": -1}', "whole number"),
        (b'{"problem": "19", "kernel_code": "x", "sample": 1e99}', "whole number"),
        (b'{"problem": 2, "kernel_code": "x"}', "fits several problems"),
        (b'{"problem": "19_RLU", "kernel_code": "x"}', "Did you mean '19_ReLU'"),
        (b'{"problem": "class Model:\\n  pass", "kernel_code": "x"}', "one line"),
        (b'{"kernel_code": "x"}', "names no problem"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_costs_only_itself(project, line, message):
    project.write("log.jsonl", content=b'{"problem": "2_Matmul", "kernel_code": "x"}\n' + line)
    good, bad = project.find("log.jsonl", problems="kb").submissions
    assert good.rejected == "" and message in bad.rejected


def test_an_overlong_line_is_passed_over(project, monkeypatch):
    monkeypatch.setattr("kevalcli.formats.records.MAX_LINE_CHARS", 200)
    project.write("log.jsonl", content=jsonl([{"kernel_code": "x" * 999}, *ROWS]))
    assert project.rows("log.jsonl") == [*EXPECTED, ("line_1", None, "log", None)]


def test_one_problem_needs_no_problem_column(project):
    project.write("log.jsonl", content=jsonl([{"kernel_code": CODE}]))
    assert project.rows("log.jsonl", problem="kb/level1/19_ReLU.py") == [("19_ReLU/log/0", "19_ReLU", "log", 0)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"problem": "relu", "code": "x"}', "no column 'kernel_code'. Rename 'code'"),
        ("t.jsonl", '{"problem_name": 1, "kernel_code": "x"}', "no column 'problem'. Rename 'problem_name'"),
        ("t.jsonl", "problem,kernel_code\nrelu,x", "not a table of sources"),
        ("t.jsonl", "", "no submission found"),
        ("t.json", '[{"problem": ', "not valid JSON"),
        ("t.jsonl", jsonl(ROWS).encode("utf-16"), "Save it as UTF-8"),
        ("t.csv", 'problem,kernel_code\nrelu,"x\ny', "row from line 2"),
        ("t.csv", "problem,kernel_code,Kernel Code\nrelu,x,y", "two columns named"),
        ("t.parquet", "PAR1 cut off", "as Parquet"),
        ("t.parquet", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_wrong_table_is_refused(project, name, content, message):
    project.write(name, content=content)
    with pytest.raises(UsageError, match=message):
        project.find(name)


@pytest.mark.parametrize(
    ("named", "doubted"),
    [
        ({"problem": "19_ReLU", "level": 2}, True),
        ({"problem": "level2/19_ReLU.py"}, True),
        ({"problem": "L1/19", "level": 2}, True),
        ({"problem": "level1/19_ReLU.py", "level": 1}, False),
    ],
)
def test_a_level_that_contradicts_the_problem_earns_a_warning(project, named, doubted):
    project.write("log.jsonl", content=jsonl([named | {"kernel_code": CODE}]))
    (row,) = project.find("log.jsonl", problems="kb").submissions
    assert row.notices == (("pairing", "it is given as level 2, but is paired with 19_ReLU of level 1"),) * doubted


@pytest.mark.parametrize("wrap", [lambda value: {"0": value}, lambda value: [value]], ids=["pandas", "lists"])
def test_json_saved_by_column_is_refused_with_advice(project, wrap):
    project.write("log.json", content=json.dumps({name: wrap(value) for name, value in ROWS[0].items()}))
    with pytest.raises(UsageError, match='orient="records"'):
        project.find("log.json")


@pytest.mark.parametrize(("above", "delimiter"), [("", ","), ("\ufeff", ";"), ("sep=;\r\n", ";"), ("Run 3\n\n", "\t")])
def test_csv_as_spreadsheets_save_it(project, above, delimiter):
    code = CODE + '    said = "a, b; c"\n' + "#" * 200_000 + "\n"
    text = io.StringIO(above)
    text.seek(len(above))
    rows = [
        ["Problem", "Kernel Code", "entrant", "sample", ""],
        ["relu", code, "zoë", "4.0"],
        [""] * 5,
        ["softmax", code],
    ]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    project.write("log.csv", content=text.getvalue())
    assert project.rows("log.csv") == EXPECTED
    assert {s.source for s in project.find("log.csv").submissions} == {code}


def test_a_csv_row_that_lost_text_is_not_judged(project):
    project.write("log.csv", content=f"problem,kernel_code\nrelu,f(a, b)\nrelu,{'#' * 32_767}\n")
    first, second = (s.rejected for s in project.find("log.csv").submissions)
    assert "line 2 has more cells" in first and "Excel cuts" in second


def carrying(problem, size, **columns):
    return {"problem": problem, "reference_code": f"class Model:\n    size = {size}\n", "kernel_code": CODE} | columns


def test_rows_may_carry_their_problems(project, monkeypatch):
    rows = [carrying("a", 1), carrying("a", 1), carrying(7, 2, level=1), carrying(7, 3, level=2), carrying(None, 4)]
    project.write("empty/log.jsonl", content=jsonl([*rows, carrying("b", 0, reference_code="hello")]))
    monkeypatch.chdir("empty")
    found = project.find("log.jsonl")
    assert [problem.name[:8] for problem in found.problems] == ["a", "problem_", "level1/7", "level2/7"]
    assert [s.problem.source[-2] for s in found.submissions[:-1]] == ["1", "1", "4", "2", "3"]
    assert "reference_code is not a problem" in found.submissions[-1].rejected


def test_a_table_does_not_replace_the_users_own_problems(project):
    project.write("log.jsonl", content=jsonl([carrying("19_ReLU", 1), carrying("relu", 2)]))
    found = project.find("log.jsonl", problems="kb")
    assert [s.problem and s.problem.path.endswith("19_ReLU.py") for s in found.submissions] == [True, None]
    assert "reference_code is not used" in found.notes[0]
    assert project.find("log.jsonl").submissions[0].problem.name.startswith("relu_")


@pytest.mark.parametrize("given", ["hub", "hub/data/level_1.parquet"])
def test_problems_may_be_a_published_table(project, given):
    project.write("hub/data/README.md", "run/level_1_problem_19_sample_0_kernel.py")
    row = {"code": "class Model: pass", "level": 1, "name": "19_ReLU", "problem_id": 19}
    pq.write_table(pa.Table.from_pylist([row, row | {"name": "2_Sum", "problem_id": 2}]), "hub/data/level_1.parquet")
    found = project.find("run", problems=given)
    assert [(p.name, p.level, p.number) for p in found.problems] == [("2_Sum", 1, 2), ("19_ReLU", 1, 19)]
    assert found.submissions[0].problem == found.problems[1]
