import pytest

TASK = """
    files:
      - {"name": "submission.py", "source": "@SUBMISSION@"}
      - {"name": "task.py", "source": "../task.py"}
      - {"name": "reference.py", "source": "reference.py"}
      - {"name": "eval.py", "source": "../eval.py"}
    tests:
      - {"size": 7, "seed": 1}
    benchmarks:
      - {"size": 4096, "seed": 2}
"""
REFERENCE = """
    import torch
    from task import Config

    def generate_input(size, seed):
        return Config(), torch.randn(size, generator=torch.Generator().manual_seed(seed)), torch.empty(size)

    def ref_kernel(data):
        config, x, output = data
        output[...] = x * config.gain
        return output

    def check_implementation(data, output):
        close = torch.allclose(output, ref_kernel(data))
        return {}
"""
RIGHT = """
    from task import Config
    kernel = Config.gain

    def custom_kernel(data):
        return data[2].copy_(data[1] * kernel * data[0].gain / Config.gain)
"""


@pytest.fixture
def tasks(checkout):
    """Two sets with a task of one name, whose modules differ, as do the forms of their checkers' answers."""
    paths = []
    for name, gain, answer in (("old", 2, "'' if close else 'far off'"), ("new", 4, "close, 'far off'")):
        checkout.write(f"problems/{name}/task.py", f"class Config:\n    gain = {gain}\n")
        checkout.write(f"problems/{name}/scale_py/reference.py", REFERENCE.format(answer))
        paths.append(checkout.write(f"problems/{name}/scale_py/task.yml", TASK))
    checkout.write("problems/new.yaml", "problems:\n  - {directory: new/scale_py, name: scale_v2}\n")
    return paths


def test_a_file_pairs_by_its_folders_or_its_header(checkout, tasks):
    checkout.write("problems/old/scale_py/solutions/correct/a.py", RIGHT)
    checkout.write("problems/entries/b.py", "#!POPCORN leaderboard scale_v2\ndef custom_kernel(data): ...")
    checkout.write("problems/entries/scale_py/c.py", RIGHT)
    checkout.write("problems/entries/scale_v2/d.py", "def kernel(data): ...")
    b, d, a, c = checkout.find("problems", problems="problems").submissions
    assert [s.problem.name for s in (a, b, d)] == ["old/scale_py", "new/scale_py", "new/scale_py"]
    assert "fits several problems" in c.rejected and d.rejected == "the file defines no custom_kernel"


def test_each_task_is_judged_with_its_own_modules_and_checker(tasks, evaluate):
    for task in (*tasks, tasks[0]):
        result = evaluate(RIGHT, task, no_timing=task != tasks[1])
        assert (result.status, result.reason) == ("ok", "") and "writes_input" not in result.notices
        assert [one.speedup is not None for one in result.workloads] == [False, task == tasks[1]]
    for task in tasks:
        assert "far off" in evaluate("def custom_kernel(data):\n    return data[2]", task).reason


@pytest.mark.parametrize(
    ("dtype", "demand", "status"),
    [("float", "True", "ok"), ("half", "True", "incorrect"), ("float", "output.dtype == torch.double", "incorrect")],
)
def test_the_checker_decides_on_the_dtype(checkout, tasks, evaluate, dtype, demand, status):
    reference = REFERENCE.format(f"close and {demand}").replace("return output", "return output.double()")
    checkout.write(tasks[0].with_name("reference.py"), reference.replace("allclose(output", "allclose(output.double()"))
    result = evaluate(f"def custom_kernel(data):\n    return (2 * data[1]).{dtype}()", tasks[0])
    assert result.status == status and (result.correct or "check refuses" in result.reason)


def test_the_seed_in_the_task_does_not_fix_its_inputs(tasks, evaluate):
    stored = """
        import torch
        def custom_kernel(data):
            size = len(data[1])
            return 2 * torch.randn(size, generator=torch.Generator().manual_seed(1 if size == 7 else 2))
    """
    assert evaluate(stored, tasks[0], no_timing=True).status == "incorrect"


def test_a_task_for_several_gpus_says_so(checkout, tasks, evaluate):
    result = evaluate(RIGHT, checkout.write(tasks[0], TASK + "    multi_gpu: true\n"))
    assert result.status == "problem_error" and "several GPUs" in result.reason
