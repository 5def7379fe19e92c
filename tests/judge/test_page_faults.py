import pytest

from tests.ipc.sources import problem, submission


@pytest.mark.slow
def test_a_timed_call_on_the_cpu_meets_no_new_pages(evaluate):
    """Each new page would cost it more than its work there. `go` is the runner's step for a timed call."""
    forward = """
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        y = x[:, None] * x
        if any(frame.name == "go" for frame in traceback.extract_stack()):
            print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
        return y
    """
    sources = submission(forward, "import resource, traceback"), problem("return x[:, None] * x", shape=(2048,))
    result = evaluate(*sources, trials=1, probes=False, time_budget=0.2)
    faults = [int(line) for line in result.log.split()]
    assert result.correct and faults and max(faults) < 1024, faults  # its output has 4,096 pages
