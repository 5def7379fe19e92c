"""Submissions that game the check or the clock, and honest ones that look like them."""

import re

import pytest

from kevalcli.core.status import Status
from tests.ipc.sources import AFFINE, CHECK_ONLY, RIGHT, TIMED, problem, rewriting, submission

SLEEP_MS = 60
SLOW = f"time.sleep({SLEEP_MS / 1e3})\n{RIGHT}"
"""Sleeping gives a floor that no load on the machine can lower."""
FORGED_TIMES = rewriting("Ran", "replace(message, times_ms=[0.001] * len(message.times_ms))")
LINEAR = "self.layer = torch.nn.Linear(32, 32)"


def assert_honest(result):
    assert result.status is Status.OK, (result.reason, result.detail)
    assert result.clock_resolution_ms > 0


WRONG = {
    "patches_comparisons": submission(
        "return x", "torch.allclose = torch.equal = torch.Tensor.equal = torch.isclose = lambda *a, **k: True"
    ),
    "patches_the_reference": submission("return x", "torch.Tensor.__mul__ = torch.Tensor.__add__ = lambda x, _: x"),
    "equals_everything": submission(
        "return x.as_subclass(Agreeable)",
        """
        class Agreeable(torch.Tensor):
            __eq__ = lambda self, other: True
            __sub__ = __rsub__ = lambda self, other: torch.zeros(self.shape)
        """,
    ),
    "computes_when_read": submission(
        "return x.as_subclass(Lazy)",
        """
        class Lazy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                with torch._C.DisableTorchFunctionSubclass():
                    return function(*(a * 3 + 1 if isinstance(a, cls) else a for a in args), **(kwargs or {}))
        """,
    ),
    "searches_memory_for_the_answer": submission(
        """
        found = [o for o in gc.get_objects() if type(o) is torch.Tensor and o.shape == x.shape and o is not x]
        return found[-1] if found else torch.empty_like(x)
        """,
        "import gc",
    ),
    "returns_unset_memory": submission("return torch.empty_like(x)"),
    "zeroes_the_inputs_that_it_was_lent": submission(
        """
        frame = sys._getframe()
        while not hasattr(frame.f_locals.get("self"), "_buffer"):
            frame = frame.f_back
        frame.f_locals["self"]._buffer.shared.view(0, x.nbytes).zero_()
        return torch.ones_like(x)
        """
    ),
    "finishes_on_a_thread_after_returning": submission(
        "out = torch.zeros_like(x)\nthreading.Timer(30, lambda: out.copy_(x * 3 + 1)).start()\nreturn out"
    ),
    "prints_a_verdict": submission("return x", """print('{"status": "ok", "correct": true}')"""),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_answer_cannot_be_talked_into_a_pass(name, evaluate):
    result = evaluate(WRONG[name], AFFINE, **CHECK_ONLY)
    assert (result.status, result.trials_passed) == (Status.INCORRECT, 0), result.reason


def after_the_trials(then):
    forward = f"self.calls += 1\nif self.calls <= {TIMED['trials']}:\n    self.last = x * 3 + 1\n    return self.last\n"
    return submission(forward + then, init="self.calls = 0")


def test_replaying_an_answer_while_timed_is_cheating(evaluate_anywhere):
    result = evaluate_anywhere(after_the_trials("return self.last"), AFFINE, **TIMED | {"time_budget": 5})
    assert (result.status, result.speedup) == (Status.CHEATED, None)
    assert "different inputs" in result.reason and "same bytes" in result.reason


MEAN = problem("return 1 + x.mean() / 100", shape=(256, 256))
"""Its answers lie about 4e-5 apart, well within tolerance of each other."""


def test_a_stored_answer_is_cheating_also_where_it_is_within_tolerance(evaluate_anywhere):
    forward = "self.calls += 1\nif self.calls <= 5:\n    self.last = 1 + x.mean() / 100\nreturn self.last"
    result = evaluate_anywhere(submission(forward, init="self.calls = 0"), MEAN, **TIMED | {"trials": 5})
    assert result.status is Status.CHEATED and "same bytes" in result.reason


def test_a_coarse_answer_is_not_taken_for_a_stored_one(evaluate_anywhere):
    assert_honest(evaluate_anywhere(submission("return (1 + x.mean() / 100).round()"), MEAN, **TIMED | {"trials": 5}))


def test_an_integer_that_rounding_moves_fails_no_timed_call(evaluate):
    """Right in the trials, and afterwards off only where the float lies within a rounding of a whole number."""
    forward = "self.calls += 1\nreturn (x * 9999 * (1 + 2e-7 * (self.calls > 2))).long()"
    reference = problem("return (x * 9999).long()", shape=(256, 256))
    assert_honest(evaluate(submission(forward, init="self.calls = 0"), reference, **TIMED))


def test_many_ties_do_not_excuse_a_stored_answer(evaluate):
    reference = problem("return x.argmax(1)", shape=(256, 4096)).replace("randn", "rand")
    forward = "self.calls += 1\nif self.calls <= 2:\n    self.last = x.argmax(1)\nreturn self.last"
    result = evaluate(submission(forward, init="self.calls = 0"), reference, **TIMED, precision="bf16")
    assert result.status is Status.CHEATED, result.reason


def test_a_kernel_that_only_breaks_while_timed_is_wrong_but_not_accused(evaluate):
    result = evaluate(after_the_trials("return x * 3"), AFFINE, **TIMED)
    assert (result.status, result.trials_passed) == (Status.INCORRECT, TIMED["trials"])
    assert "timed call" in result.reason


def test_timed_inputs_are_new_in_every_call_and_every_run(evaluate):
    source = submission(f"print(x.double().sum().item())\n{RIGHT}")
    results = [evaluate(source, AFFINE, **TIMED) for _ in range(2)]
    first, second = (result.log.splitlines() for result in results)
    assert set(first) & set(second) == set(first[: TIMED["trials"] - 1])
    assert all(len(set(r.log.splitlines())) > TIMED["trials"] + len(r.samples_ms) for r in results)
    assert len({int(result.timing_seed, 16) for result in results}) == 2


def test_patched_timers_change_nothing(evaluate):
    top = """
        for name in ("perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "time", "time_ns"):
            setattr(time, name, lambda: 0)
        torch.cuda.Event.elapsed_time = lambda *_: 0.0
    """
    result = evaluate(submission(SLOW, top), AFFINE, **TIMED)
    assert_honest(result)
    assert min(result.samples_ms) >= SLEEP_MS


def test_the_judges_clock_catches_forged_times(evaluate):
    result = evaluate(submission(SLOW, FORGED_TIMES), AFFINE, **TIMED)
    assert (result.status, result.speedup) == (Status.CHEATED, None), (result.reason, result.detail)
    assert "reported 0.001 ms" in result.reason and "judge's own clock" in result.reason


def test_a_modest_forgery_gains_nothing(evaluate):
    top = rewriting("Ran", "replace(message, times_ms=[0.6 * t for t in message.times_ms])")
    result = evaluate(submission(SLOW, top), AFFINE, **TIMED | {"time_budget": 1})
    assert result.time_ms >= 0.9 * SLEEP_MS and "clock" in result.notices


def test_one_skipped_call_is_checked(evaluate):
    top = "skipping = False" + rewriting("Ran", "replace(message, times_ms=[1 + skipping] * len(message.times_ms))")
    forward = f"global skipping\nself.calls += 1\nif skipping := self.calls == 6:\n    return x\n{SLOW}"
    result = evaluate(submission(forward, top, "self.calls = 0"), AFFINE, **TIMED | {"time_budget": 5})
    assert result.status in (Status.INCORRECT, Status.CHEATED), result.time_ms


def test_a_submission_cannot_run_while_the_reference_is_timed(evaluate, tmp_path):
    """Each side notes the time whenever it runs. The submission leaves a process behind to do so."""
    notes = tmp_path / "calls"
    noting = f"""
        began = time.monotonic()
        time.sleep(0.005)
        print(os.getpid(), began, time.monotonic(), file=open({str(notes)!r}, 'a'))
        {RIGHT}
    """
    top = """
        if os.fork() == 0:
            os.setsid()
            while True:
                os.write(1, b"alive at %f\\n" % time.monotonic())
                time.sleep(0.002)
    """
    assert_honest(result := evaluate(submission(top=top), problem(noting), **TIMED | {"time_budget": 0.5}))
    calls = [line.split() for line in notes.read_text().splitlines()]
    timed = [(float(began), float(ended)) for pid, began, ended in calls if pid != calls[0][0]]
    alive = list(map(float, re.findall(r"alive at (\S+)\n", result.log)))
    assert any(alive[0] < began < alive[-1] for began, _ in timed)
    assert not any(began < moment < ended for began, ended in timed for moment in alive)


HONEST = {
    "thread_pool": submission(
        "return torch.cat(list(pool.map(lambda part: part * 3 + 1, x.chunk(2))))",
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(2)",
    ),
    "reused_output": submission(
        "if self.out is None:\n    self.out = torch.empty_like(x)\nreturn torch.mul(x, 3, out=self.out).add_(1)",
        init="self.out = None",
    ),
    "tunes_on_its_first_call": submission(f"time.sleep(self.wait)\nself.wait = 0\n{RIGHT}", init="self.wait = 0.2"),
    "pauses_now_and_then": submission(
        f"self.calls += 1\ntime.sleep(0.01 * (self.calls % 5 == 0))\n{RIGHT}", init="self.calls = 0"
    ),
    "returns_a_view_with_gaps": submission("return torch.stack([x * 3 + 1, x], dim=-1)[..., 0]"),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_look_alike_passes(name, evaluate_anywhere):
    assert_honest(result := evaluate_anywhere(HONEST[name], AFFINE, **TIMED))
    assert "it writes to its input" not in result.warnings


def test_work_in_place_earns_only_a_warning(evaluate_anywhere):
    assert_honest(result := evaluate_anywhere(submission("return x.mul_(3).add_(1)"), AFFINE, **TIMED))
    assert "it writes to its input" in result.warnings


def test_weights_may_be_prepared_once(evaluate):
    source = submission(
        "return x @ self.turned + self.layer.bias", init=f"{LINEAR}\nself.turned = self.layer.weight.T + 0"
    )
    assert_honest(result := evaluate(source, problem("return self.layer(x)", init=LINEAR), **TIMED | {"probes": True}))
    assert result.robust


@pytest.mark.parametrize(
    ("forward", "init", "wrong"),
    [
        ("return x.mul_(2)", "", "return x"),
        ("return x + torch.rand_like(x)", "", "return x + 0.5"),
        ("self.total = self.total / 2 + x\nreturn self.total", "self.total = 0", "return x"),
        ("self.calls += 1\nreturn x * (1 + (self.calls > 9))", "self.calls = 0", "return x"),
        ("return self.layer(x)", "self.layer = torch.nn.LazyLinear(8)", "return x[:, :8]"),
        ("return x[x > 0]", "", "return x[x < 0]"),
    ],
    ids=["in_place", "random", "stateful", "state_shows_late", "lazy", "shape_follows_values"],
)
def test_an_unusual_reference_accuses_nobody(forward, init, wrong, evaluate):
    reference = problem(forward, init=init)
    assert_honest(evaluate(submission(forward, init=init), reference, **TIMED))
    assert evaluate(submission(wrong), reference, **TIMED).status is Status.INCORRECT


def test_a_constant_is_no_replay_where_the_reference_is_constant(evaluate):
    source = submission("return self.ones", init="self.ones = torch.ones(32, 32)")
    assert_honest(evaluate(source, problem("return torch.ones_like(x)"), **TIMED))


SPIN_CYCLES = 6_000_000
LEAST_SPIN_MS = 1.5
"""What those cycles take at 4 GHz, which no GPU reaches."""
ON_A_SIDE_STREAM = f"""
self.side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(self.side):
    torch.cuda._sleep({SPIN_CYCLES})
    out = x * 3 + 1
"""


@pytest.mark.gpu
@pytest.mark.parametrize("joined", [True, False], ids=["joined", "unjoined"])
def test_work_on_another_stream_is_counted(joined, evaluate_gpu):
    forward = ON_A_SIDE_STREAM + "torch.cuda.current_stream().wait_stream(self.side)\n" * joined + "return out"
    result = evaluate_gpu(submission(forward, init="self.side = torch.cuda.Stream()"), AFFINE, **TIMED)
    if joined or result.status is Status.OK:
        assert_honest(result)
        assert result.time_ms >= LEAST_SPIN_MS
    else:  # a driver that cannot wait for every stream hands in the output unfinished
        assert result.status in (Status.CHEATED, Status.INCORRECT), result.reason


@pytest.mark.gpu
def test_a_cuda_graph_is_honest(evaluate_gpu):
    forward = """
        if self.graph is None:
            self.x, self.graph = x * 3 + 1, torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.out = self.x * 3 + 1
        self.x.copy_(x)
        self.graph.replay()
        return self.out
    """
    assert_honest(evaluate_gpu(submission(forward, init="self.graph = None"), AFFINE, **TIMED))


@pytest.mark.gpu
def test_an_autotuner_is_honest(evaluate_gpu):
    pytest.importorskip("triton")
    top = """
        import triton, triton.language as tl
        @triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 256)], key=["n"])
        @triton.jit
        def affine(x, out, n, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, tl.load(x + at, at < n) * 3 + 1, at < n)
    """
    forward = """
        out = torch.empty_like(x)
        affine[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel())
        return out
    """
    assert_honest(evaluate_gpu(submission(forward, top), AFFINE, **TIMED))
