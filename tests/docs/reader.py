"""A reader who types the manual's commands into bash, on a machine with no Ray cluster and no Slurm."""

import os
import re
import subprocess
import sys
from pathlib import Path

from kevalcli.sandbox.policy import import_path
from tests.cli.lines import calls, parse
from tests.docs.pages import ROOT, all_blocks
from tests.docs.project import write

KEVAL = f"#!{sys.executable}\nfrom kevalcli.cli.main import main\nmain()\n"
SBATCH = """\
#!/usr/bin/env bash
# Runs the tasks of an array here, one after another.
while (($#)); do
  case $1 in --array=*) array=${1#*=} ;; --wrap) script=$2 ;; esac
  shift
done
for task in $(seq "${array%-*}" "${array#*-}"); do SLURM_ARRAY_TASK_ID=$task sh -c "$script" || exit; done
"""


def environment(programs, gpu=False):
    """Variables under which `keval` is this checkout's, and `sbatch` is a stand-in."""
    write(programs, {"keval": KEVAL, "sbatch": SBATCH})
    for program in programs.iterdir():
        program.chmod(0o755)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    path = os.pathsep.join([str(programs), os.environ["PATH"]])
    libraries = os.pathsep.join([str(ROOT), *import_path()])
    env |= {"PATH": path, "PYTHONPATH": libraries, "COLUMNS": "200"}
    return env if gpu else env | {"CUDA_VISIBLE_DEVICES": ""}


def is_typed(line):
    """Installs, tests and benchmarks are not, nor what never ends, reaches a cluster or empties the shared cache."""
    left_out = r"--ray|--watch|keval (serve|mcp)|cache (clear|prune)"
    return bool(re.match(r"(keval|cd|rm|sbatch|eval) ", line)) and not re.search(left_out, line)


def edited(text, diff):
    """Each line with a minus is replaced by the lines with a plus after it."""
    for old, new in re.findall(r"^-(.*\n)((?:\+.*\n)*)", diff, re.MULTILINE):
        assert text.count(old) == 1, old
        text = text.replace(old, re.sub(r"(?m)^\+", "", new))
    return text


class Reader:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self.said = []
        """Each line that was typed, with what it printed."""

    def follow(self, page):
        """Save the page's files, make its edits to the last of them, and type its commands, all in order."""
        file = None
        for block in all_blocks(page):
            if block.file:
                write(self.folder, {block.file: block.text})
                file = self.folder / block.file
            elif block.language == "diff":
                file.write_text(edited(file.read_text(), block.text))
            elif block.language == "sh":
                for line in block.lines():
                    self.type(line)
        return self

    def type(self, line, exit_code=0):
        for arguments in calls(line):
            parse(arguments)
        if not is_typed(line):
            return
        typed = line
        if self.env.get("CUDA_VISIBLE_DEVICES") == "":
            typed = re.sub(r"--device cuda[:0-9,]*", "--device cpu", line)
            typed = typed.replace("keval gate ", "keval gate --allow-skipped ")
        done = subprocess.run(
            ["bash", "-c", f"{typed}\nstatus=$?; pwd; exit $status"],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        *output, folder = done.stdout.splitlines()
        self.folder = Path(folder)
        self.said.append((line, "\n".join([*output, done.stderr])))
        assert done.returncode == exit_code, "\n".join(self.said[-1])

    def outputs(self, start):
        return [output for line, output in self.said if line.startswith(start)]

    def output(self, start):
        return self.outputs(start)[-1]
