import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import NAMES, Settings
from kevalcli.intake import load_settings

ROOT = Path(__file__).parents[2]
TEXT = "atol: 1e-4\nbuild-timeout: 30\nout: résultats\nper_problem:\n  relu:\n    rtol: 1e-3\n    no-timing: yes\n"
EXPECTED = Settings(
    atol=1e-4, build_timeout=30, out="résultats", per_problem={"relu": {"rtol": 1e-3, "no_timing": True}}
)


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        (tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(tmp_path / "c.yaml", flags)

    return load


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n"),
        f"---\n{TEXT}---\n",
        TEXT.replace("per_problem", "problems").replace("relu", "relu.py"),
        TEXT.replace("30", "030"),
    ],
    ids=["plain", "bom", "crlf", "markers", "problems", "leading zero"],
)
def test_a_config_as_people_save_it(load, content):
    assert load(content) == EXPECTED


def test_flags_win_also_over_a_problems_own_values(load):
    settings = load(TEXT, rtol=0.5, **{"build-timeout": 9})
    relu = settings.for_problem("relu")
    assert (relu.rtol, relu.build_timeout, relu.atol, relu.no_timing) == (0.5, 9, 1e-4, True)
    assert load("problem: one.py", problems=Path("many")) == Settings(problems="many")


def test_names_stay_as_they_were_typed(load):
    settings = load("entrants: [no, 1.10]\nonly: 007\nlevels: 1, 2\nout: 2024-01-01\nper_problem: {on: , 12: {}}")
    assert (settings.entrants, settings.only, settings.levels) == (["no", "1.10"], ["007"], [1, 2])
    assert (settings.out, list(settings.per_problem)) == ("2024-01-01", ["on", "12"])


def test_anchors_share_settings_between_problems(load):
    settings = load("per_problem:\n  a: &loose {atol: 0.1, seed: 1}\n  b: {<<: *loose, seed: 2}")
    assert (settings.for_problem("b").atol, settings.for_problem("b").seed) == (0.1, 2)


@pytest.mark.parametrize("content", ["", "# nothing\n", "per_problem:\nonly:\nsizes:\n"])
def test_an_empty_config_is_the_defaults(load, content):
    assert load(content) == Settings()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("trails: 3", "c.yaml: unknown setting 'trails'. Did you mean 'trials'"),
        ("atol: 0,001", "atol cannot be '0,001'"),
        ("seed: 1\ntrials: 2\nseed: 3", 'line 3: found duplicate key "seed"'),
        ("no_timing: true\nno-timing: false", "no_timing is set twice"),
        ("per_problem:\n\trelu: {}", "line 2: .* does not allow a tab"),
        ("seed:\xa01\ntrials: 2", "no-break space"),
        ("```yaml\nseed: 1\n```", "markdown fence"),
        ("trials:3", "with the space"),
        ("only: [a\nseed: 1", "from line 1"),
        ("seed: 1\n---\nseed: 2", "several YAML documents"),
        ("per_problem: [relu]", "should map"),
        ("per_problem:\n  atol: 0.1", "move it under a problem"),
        ("per_problem: {a: {}}\nproblems: {a: {}}", "two places"),
        ("[a]: 1", "unknown setting"),
        ("seed: 2024-13-45", "not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("seed: \x07", "not valid YAML"),
        (b"PK\x03\x04\0", "is not UTF-8 text"),
    ],
)
def test_a_bad_config_says_what_and_where(load, content, message):
    with pytest.raises(UsageError, match=message):
        load(content)


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.yaml cannot be read"):
        load_settings(tmp_path / "gone.yaml", {})


def test_the_shipped_configs():
    shipped = {path.stem: load_settings(path, {}) for path in (ROOT / "configs").glob("*.yaml")}
    assert shipped["default"] == Settings()
    assert set(YAML().load((ROOT / "configs/default.yaml").read_text())) == set(NAMES)
    assert shipped["kernelbench"] == Settings(
        allow_fragile=True, scaled_atol=False, exact_reference=False, inputs_on="cpu"
    )
    assert shipped["ci"].gate and not (shipped["ci"].allow_skipped or shipped["ci"].optional_backends)
    assert shipped["leaderboard"].require_own_kernels


def test_the_manuals_example(load):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/settings.md").read_text(encoding="utf-8"), re.DOTALL)
    assert load(example).for_problem("softmax").atol == 1e-6


def test_a_tilde_is_the_home_folder_in_every_path(load, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    settings = load("out: ~/run\nproblems: ~no-such-user/all\n", problem="~/relu.py")
    assert (settings.out, settings.problem) == ("/home/ada/run", "/home/ada/relu.py")
    assert settings.problems == "~no-such-user/all"


def test_a_filter_may_be_named_as_its_flag_is(load):
    assert load("level: 1\nentrant: [a, b]\n") == Settings(levels=[1], entrants=["a", "b"])


def test_a_commands_own_default_gives_way_even_to_the_usual_value(tmp_path):
    (tmp_path / "c.yaml").write_text(f"timeout: {Settings().timeout}\n")
    assert load_settings(tmp_path / "c.yaml", {}, timeout=60, out="mine") == Settings(out="mine")


def test_workloads_load_as_people_type_them(load):
    typed = "[{rows: 4_096, eps: 1e-5, dtype: bfloat16, shape: [2, 3], bias: None, y: 1, timed: no}]"
    meant = [{"rows": 4096, "eps": 1e-5, "dtype": "bfloat16", "shape": [2, 3], "bias": None, "y": 1, "timed": False}]
    assert load(f"workloads: {typed}").workloads == meant
    assert load(f"problems:\n  norm:\n    workloads: {typed}").for_problem("norm").workloads == meant


def test_a_shipped_config_is_found_by_name_unless_a_file_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kernelbench").mkdir()
    Path("ci").write_text("seed: 1")
    assert load_settings(Path("kernelbench"), {}) == load_settings(ROOT / "configs/kernelbench.yaml", {})
    assert load_settings(Path("ci"), {}) == Settings(seed=1)
    with pytest.raises(UsageError, match="comes with keval: ci, default"):
        load_settings(Path("kernelbnech"), {})
