"""What a confined process can read of a project folder that Python imports from."""

import json
import os
import subprocess
import sys

import pytest

from kevalcli.sandbox.policy import PACKAGE
from tests.ipc.sources import AFFINE
from tests.sandbox.confined import need

CODE = {
    "mylib/__init__.py": "from mylib import keys, tables",
    "mylib/keys.py": "",
    "mylib/tables/__init__.py": "",
    "mylib/tables/h100.json": "{}",
    "mylib/tables/tokenizer.json": '{"unk_token": "?", "num_key_value_heads": 8}',
    "mylib/tables/model.yaml": "bos_token: <s>\nper_token: true\nbytesPerToken: 4\nhome: http://host:80/a@b",
    "mylib/kernel.cu": "",
}
LOOSE_CODE = {"single.py": "", "space/module.py": "", "csrc/common.h": ""}
PRIVATE = {
    **dict.fromkeys([".env", ".git/config", "notes.txt", "deploy.pem", "data/answers.json", "space/plan.md"], ""),
    **dict.fromkeys(["mylib/.env", "mylib/tables/api.key", "mylib/credentials.json", "mylib/NOTES.md"], ""),
    **dict.fromkeys(["mylib/env.production", "mylib/prod.env.bak", "mylib/secrets.dev.yaml", "mylib/db.sqlite3"], ""),
    **{"mylib/account.json": '{"private_key": "x"}', "mylib/site.yaml": "user: me\npassword: x"},
    **{"mylib/a.json": '{"token":"x"}', "mylib/b.json": '{"apiKey":"x"}', "mylib/c.yaml": "HF_TOKEN: hf_x"},
    **{"mylib/d.toml": 'URL="postgres://u:x@db/x"', "mylib/e.json": '{"clientSecret": "x"}'},
    **dict.fromkeys(["old/run.json", "old/sources/abc.py", "mylib/out/run.json", "mylib/out/results.csv"], ""),
    **dict.fromkeys(["problem.py", "problems/affine.py", "mylib/problem.py"], AFFINE),
    **{"rivals/a.py": "class ModelNew: ...", "given/a.py": "", "mylib/given/a.py": ""},
}
READER = """
import json, sys, mylib
def can_read(path):
    try:
        return bool(open(path))
    except PermissionError:
        return False
print(json.dumps([name for name in sys.argv[2:] if can_read(f"{sys.argv[1]}/{name}")]))
"""
OWNER = """
import sys, types
from pathlib import Path
from kevalcli import sandbox
how, reader, project, *names = sys.argv[1:]
if how == "hook":
    sys.modules["__editable___mylib_finder"] = types.SimpleNamespace(MAPPING={"mylib": f"{project}/mylib"})
    spec = f"u.spec_from_file_location('mylib', '{project}/mylib/__init__.py')"
    reader = f"import sys, importlib.util as u; s = {spec}; sys.modules['mylib'] = m = u.module_from_spec(s)" \\
        f"; s.loader.exec_module(m)\\n{reader}"
else:
    reader = f"import single, space.module\\n{reader}"
policy = sandbox.SandboxPolicy(hidden=[Path(project, "given"), Path(project, "mylib/given")])
argv = [sys.executable, "-S", "-c", reader, project, *names]
print(sandbox.run(argv, cwd=Path.cwd(), policy=policy, timeout=100, env={"PYTHONPATH": project}).output)
"""


@pytest.mark.parametrize("how", ["path", "hook"])
def test_only_code_and_its_data_can_be_read(how, tmp_path):
    need("landlock")
    project, files = tmp_path / "project", CODE | LOOSE_CODE | PRIVATE
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (project / "link.py").symlink_to(project / ".env")
    path = [str(PACKAGE.parent), *([str(project)] if how == "path" else [])]
    argv = [sys.executable, "-c", OWNER, how, READER, project, *files]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout.startswith("["), done
    assert json.loads(done.stdout) == [*CODE, *(LOOSE_CODE if how == "path" else ())]
