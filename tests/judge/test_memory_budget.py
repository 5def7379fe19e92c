"""What a lack of memory leaves behind in a judge. A judge's state stays in a process of its own."""

import subprocess
import sys
from textwrap import dedent

from tests.engine.kernels import DOUBLE

JUDGE = f"""
import os, torch
from kevalcli.core.settings import Settings
from kevalcli.device.cpu import Cpu
from kevalcli.intake import load_problem
from kevalcli.judge.low_memory import LowMemoryPolicy
from kevalcli.judge.problem.cache import ProblemCache
from kevalcli.judge.problem.guard import ProblemGuard

device, settings, problem = Cpu(), Settings(), load_problem({DOUBLE!r})
problems = ProblemCache(device, ProblemGuard(os.open(os.devnull, os.O_WRONLY)))
policy = LowMemoryPolicy(device.memory, problems)

def opened():
    reference, facts = problems.open(problem, problems.workloads(problem, settings)[0], settings)
    policy.note_use(reference.key, facts)
    return reference, facts
"""


def in_a_judge(code):
    return subprocess.run(
        [sys.executable, "-c", JUDGE + dedent(code)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()


def test_fp64_that_was_left_out_for_want_of_room_comes_back_with_the_room():
    printed = in_a_judge("""
        for free in (0, 0, 1 << 30):
            device.free_memory = lambda: free
            policy.forget_studies(problem, settings, in_doubt=False)
            reference, facts = opened()
            print(facts.behaviour.fp64, facts.low_memory, reference.constructed_with(reference.weights).behaviour.fp64)
    """)
    assert printed == ["False True False", "False True False", "True False True"]


def test_a_study_in_doubt_is_made_again():
    printed = in_a_judge("""
        first = opened()[1]
        for in_doubt in (False, True):
            policy.forget_studies(problem, settings, in_doubt)
            print(opened()[1] is first)
    """)
    assert printed == ["True", "False"]


def test_one_failed_run_in_fp64_costs_no_later_call_its_exact_answer():
    printed = in_a_judge("""
        from kevalcli.judge.problem.inputs import Call
        reference, _ = opened()
        works = reference.module.get_inputs
        for reference.module.get_inputs in (works, lambda: 1 / 0, works):
            print(len(list(reference.exact(Call(1)))))
    """)
    assert printed == ["1", "0", "1"]


def test_work_that_is_left_out_for_want_of_memory_is_noted_and_other_errors_pass():
    printed = in_a_judge("""
        low_memory = device.memory.watch()
        for size in (-1, 1, 1 << 60):
            try:
                with device.memory.if_it_fits():
                    torch.empty(size, dtype=torch.uint8)
                print(low_memory())
            except RuntimeError:
                print("raised")
    """)
    assert printed == ["raised", "False", "True"]
