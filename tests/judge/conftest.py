import pytest

from tests.judge.sources import function_problem, kernel


@pytest.fixture
def judge(evaluate_anywhere):
    def run(reference, forward, inputs, arguments="x", **settings):
        sources = kernel(forward, arguments), function_problem(reference, inputs, arguments)
        return evaluate_anywhere(*sources, **{"no_timing": True, "trials": 2} | settings)

    return run
