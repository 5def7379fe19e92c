"""A reader who types the manual's commands into bash, on a machine with no GPU, no Ray cluster and no Slurm."""

import os
import re
import subprocess
import sys
from pathlib import Path

from kevalcli.sandbox.policy import import_path
from tests.cli.lines import calls, parse
from tests.docs.pages import ROOT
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


def environment(programs):
    """Variables under which `keval` is this checkout's and sees no GPU, and `sbatch` is a stand-in."""
    write(programs, {"keval": KEVAL, "sbatch": SBATCH})
    for program in programs.iterdir():
        program.chmod(0o755)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    path = os.pathsep.join([str(programs), os.environ["PATH"]])
    libraries = os.pathsep.join([str(ROOT), *import_path()])
    return env | {"PATH": path, "PYTHONPATH": libraries, "CUDA_VISIBLE_DEVICES": "", "COLUMNS": "200"}


def is_typed(line):
    """Installs, tests and benchmarks are not, nor what would reach a cluster or empty the tests' shared cache."""
    return bool(re.match(r"(keval|cd|sbatch|eval) ", line)) and not re.search(r"--ray|cache (clear|prune)", line)


class Reader:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self.said = {}
        """What each line printed."""

    def type(self, line):
        """Each project holds a wrong submission, so a gate must fail, and every other command succeed."""
        for arguments in calls(line):
            parse(arguments)
        if not is_typed(line):
            return
        script = f"{re.sub(r'--device cuda[:0-9,]*', '--device cpu', line)}\nstatus=$?; pwd; exit $status"
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        *output, folder = done.stdout.splitlines()
        self.folder, self.said[line] = Path(folder), "\n".join([*output, done.stderr])
        gates = bool(re.search(r"^keval gate | --gate\b|configs/ci\.yaml", line))
        assert (done.returncode, "The gate failed" in self.said[line]) == (gates, gates), f"{line}\n{self.said[line]}"

    def output(self, start):
        (output,) = [output for line, output in self.said.items() if line.startswith(start)]
        return output
