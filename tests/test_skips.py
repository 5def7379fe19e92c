import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = "import pytest\ndef test_one(): pytest.skip({!r})"


@pytest.mark.parametrize(
    ("path", "source", "exit_code"),
    [
        ("engine/test_ray.py", "import pytest\npytest.importorskip('no_such_module')", 1),
        ("report/test_browser.py", SKIPS.format("needs chromium"), 1),
        ("serve/test_http.py", SKIPS.format("needs a CUDA device"), 0),
        ("cli/test_score.py", SKIPS.format("needs pdflatex"), 0),
    ],
    ids=["ray", "browser", "gpu", "other"],
)
def test_ci_fails_only_on_a_skip_that_it_could_have_avoided(tmp_path, path, source, exit_code):
    file = tmp_path / "tests" / path
    file.parent.mkdir(parents=True)
    file.write_text(source)
    (tmp_path / "test_passing.py").write_text("def test_one(): assert True")
    env = {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.skips", "--no-optional-skips"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "has to run" in done.stdout) == (exit_code, bool(exit_code)), done.stdout + done.stderr
