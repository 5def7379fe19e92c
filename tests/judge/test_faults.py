"""A fault costs one row, with its true status and cause, and the next file is judged as if nothing had happened."""

import pytest

import kevalcli
from kevalcli.core.notices import Code
from kevalcli.core.status import Status
from kevalcli.ipc.spawn import LOG_BYTES
from kevalcli.sandbox.tree import MAX_PROCESSES
from tests.engine.kernels import DOUBLE
from tests.ipc.sources import AFFINE, CHECK_ONLY, RIGHT, TIMED, problem, rewriting, submission

CRASHED, RAISED = Status.CRASHED, Status.RUNTIME_ERROR
TO_EVERY_SOCKET = """
for fd in range(3, 64):
    if os.path.exists(f"/proc/self/fd/{{fd}}") and "socket" in os.readlink(f"/proc/self/fd/{{fd}}"):
        os.write(fd, {data!r})
time.sleep(100)
"""
UNPRINTABLE = "class Odd(Exception):\n    def __str__(self):\n        raise ValueError"
CAUGHT_ALLOCATION = "try:\n    torch.empty(1 << 55)\nexcept RuntimeError:\n    pass"
NO_DEVICE_MEMORY = "error = torch.AcceleratorError()\nerror.error_code = 2"
ONLY_FOR_CUDA = """
    library = torch.library.Library("own", "DEF")
    library.define("same(Tensor x) -> Tensor")
    library.impl("same", torch.Tensor.cuda, "CUDA")
"""


def with_leaf(change, when="True"):
    rewritten = f"replace(message, outputs=[[replace(leaves[0], {change})] for leaves in message.outputs])"
    return rewriting("Ran", f"{rewritten} if {when} else message")


FAULTS = {
    "segfault": (submission("ctypes.string_at(0)"), CRASHED, "SIGSEGV", "trial 1"),
    "abort": (submission(init="os.abort()"), CRASHED, "SIGABRT", "constructing"),
    "silent_exit": (submission(top="os._exit(0)"), CRASHED, "exited with code 0", "importing"),
    "sys_exit": (submission("sys.exit(0)"), RAISED, "SystemExit"),
    "interrupt": (submission("signal.raise_signal(signal.SIGINT)\nraise KeyboardInterrupt"), RAISED, "Interrupt"),
    "recursion": (submission("return self.forward(x)"), RAISED, "RecursionError"),
    "reads_its_terminal": (submission(top="input()"), RAISED, "EOFError", "line 3"),
    "unprintable_exception": (submission("raise Odd", UNPRINTABLE), RAISED, "Odd"),
    "huge_exception": (submission("raise ValueError('\\ud800' + 'x' * 30_000_000)"), RAISED, "ValueError"),
    "missing_import": (submission(top="import a_module_nobody_has"), RAISED, "a_module_nobody_has"),
    "typo_in_a_name_with_cuda": (submission("return affine_cuda(x)"), RAISED, "NameError"),
    "error_in_a_function_with_cuda": (submission("run_cuda = x.view\nreturn run_cuda(7)"), RAISED, "invalid"),
    "only_says_out_of_memory": (submission("raise ValueError('out of memory')"), RAISED, "ValueError"),
    "names_bad_alloc": (submission("raise RuntimeError('index 3, and no std::bad_alloc')"), RAISED, "index 3"),
    "quotes_torchs_allocator": (submission("raise RuntimeError('DefaultCPUAllocator: no')"), RAISED, "Allocator"),
    "has_torch_say_cuda": (submission("torch._check(x.dim() == 9, lambda: 'CUDA')\nx.cuda()"), RAISED, "CUDA"),
    "fails_after_a_caught_allocation": (submission("return x.view(7)", CAUGHT_ALLOCATION), RAISED, "invalid"),
    "cudas_code_for_no_memory": (submission("raise error", NO_DEVICE_MEMORY), Status.OUT_OF_MEMORY, "AcceleratorError"),
    "impossible_allocation": (submission("return torch.empty(1 << 55)"), Status.OUT_OF_MEMORY, "allocate"),
    "swarm": (
        submission(
            f"[os.posix_spawnp('sleep', ['sleep', '99'], {{}}) for _ in range({MAX_PROCESSES})]\ntime.sleep(99)"
        ),
        CRASHED,
        f"over {MAX_PROCESSES} processes",
    ),
    "garbage_on_the_wire": (submission(top=TO_EVERY_SOCKET.format(data=b"\0\0\0\2{}")), CRASHED, "malformed"),
    "huge_message": (submission(top=TO_EVERY_SOCKET.format(data=b"\xff" * 4)), CRASHED, "limit"),
    "hangs_up": (submission("os.closerange(3, 64)\ntime.sleep(100)"), CRASHED, "closed its connection"),
    "wrong_reply": (submission(top=rewriting("Ran", "messages.Ack()")), CRASHED, "not asked"),
    "missing_outputs": (submission(top=rewriting("Ran", "replace(message, outputs=[])")), CRASHED, "number of calls"),
    "output_past_the_buffer": (submission(top=with_leaf("offset=1 << 40")), CRASHED, "exchange buffer"),
    "claims_a_missing_backend": (
        submission(top="raise ModuleNotFoundError('gone', name='tilelang')"),
        RAISED,
        "ModuleNotFoundError",
    ),
}


def assert_unharmed(evaluate):
    after = evaluate(submission(), AFFINE, **CHECK_ONLY)
    assert after.status is Status.OK, after.reason


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_costs_one_true_row(name, evaluate):
    source, status, *phrases = FAULTS[name]
    result = evaluate(source, AFFINE, **CHECK_ONLY)
    assert result.status is status, result.reason
    assert all(phrase in result.reason for phrase in phrases), result.reason
    assert_unharmed(evaluate)


@pytest.mark.parametrize(
    ("forward", "top"),
    [
        ("return x.cuda()", ""),
        ("assert x.is_cuda", ""),
        ("return x.pin_memory().cuda()", ""),
        ("torch.Generator('cuda').manual_seed(0)", ""),
        ("return torch.ops.own.same(x)", ONLY_FOR_CUDA),
        ("y = torch.mm(x.half(), x.T.half(), out_dtype=torch.float32)\nreturn y.cuda()", ""),
        ("y = torch.empty(4, pin_memory=bool(len(x)))\nreturn y.cuda()", ""),
        ("torch._check(x.is_cuda)", ""),
        ("if x.device.type != 'cuda':\n    raise ValueError('needs a CUDA tensor')", ""),
        ("return extension.affine_cuda(x)", "if torch.cuda.is_available():\n    extension = torch"),
    ],
)
def test_a_file_that_asks_for_a_gpu_is_skipped_on_the_cpu(forward, top, evaluate):
    result = evaluate(submission(forward, top), AFFINE, **CHECK_ONLY)
    assert (result.status, result.reason) == (Status.SKIPPED, "it needs a GPU")


def test_a_folder_named_as_a_backend_excuses_no_error(evaluate, tmp_path):
    (tmp_path / "mylib/triton").mkdir(parents=True)
    (tmp_path / "mylib/__init__.py").touch()
    (tmp_path / "mylib/triton/__init__.py").write_text("def kernel(x):\n    return x.cuda() if x.is_cuda else x[9999]")
    result = evaluate("from mylib.triton import kernel", DOUBLE, packages=[tmp_path / "mylib"], **CHECK_ONLY)
    assert result.status is Status.RUNTIME_ERROR and "IndexError" in result.reason


@pytest.mark.slow
def test_an_extension_is_not_skipped_for_what_its_source_or_its_error_says(evaluate):
    unused = "void unused(torch::Tensor x) { TORCH_CHECK(x.is_cuda()); }"
    source = f'{unused} torch::Tensor run(torch::Tensor x) {{ TORCH_CHECK(x.dim() == 9, "needs CUDA"); return x; }}'
    top = f"from torch.utils.cpp_extension import load_inline\nown = load_inline('own', {source!r}, functions=['run'])"
    assert evaluate(submission("y = own.run(x)\nreturn y.cuda()", top), AFFINE, **CHECK_ONLY).status is RAISED


@pytest.mark.parametrize(
    ("forward", "cause"),
    [("torch.empty(1 << 55)", "does not fit"), ("raise RuntimeError('CUDA error: out of memory')", "raised Runtime")],
)
def test_a_reference_is_out_of_memory_only_where_an_allocation_failed(forward, cause, evaluate):
    result = evaluate(submission(), problem(forward), **CHECK_ONLY)
    assert result.status is Status.PROBLEM_ERROR and cause in result.reason


def test_a_failed_allocation_is_out_of_memory_under_the_files_own_error_too(evaluate):
    forward = "try:\n    torch.empty(1 << 55)\nexcept RuntimeError as error:\n    raise ValueError('no') from error"
    assert evaluate(submission(forward), AFFINE, **CHECK_ONLY).status is Status.OUT_OF_MEMORY


def test_an_error_after_a_handled_failed_allocation_is_its_own(evaluate):
    forward = "try:\n    torch.empty(1 << 55)\nexcept RuntimeError:\n    pass\nreturn torch.ones(2) + torch.ones(3)"
    assert evaluate(submission(forward), AFFINE, **CHECK_ONLY).status is Status.RUNTIME_ERROR
    assert "raised RuntimeError" in evaluate(submission(), problem(forward), **CHECK_ONLY).reason


def test_a_segfault_shows_its_line(evaluate):
    assert "line 10 in forward" in evaluate(submission("pass\nctypes.string_at(0)"), AFFINE, **CHECK_ONLY).detail


@pytest.mark.parametrize(
    "hang",
    [
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\nctypes.PyDLL(None).sleep(100)",
        "os.kill(os.getpid(), signal.SIGSTOP)",
        "while True:\n    print('x' * 1000)",
    ],
    ids=["in_native_code", "stopped", "while_printing"],
)
def test_a_hang_is_a_timeout(hang, evaluate):
    result = evaluate(submission(top=hang), AFFINE, **CHECK_ONLY, timeout=2)
    assert result.status is Status.TIMEOUT
    assert "importing after 2 s" in result.reason
    assert_unharmed(evaluate)


@pytest.mark.slow
def test_a_memory_hog_is_ended(evaluate):
    hog = "held = [b'x' * (32 << 20) for _ in range(32)]\ntime.sleep(100)"
    result = evaluate(submission(hog), AFFINE, **CHECK_ONLY, memory_limit_gb=0.75)
    assert result.status is Status.OUT_OF_MEMORY
    assert "0.75 GiB" in result.reason and "trial 1" in result.reason
    assert_unharmed(evaluate)


def test_a_flood_is_cut_and_does_not_change_the_verdict(evaluate):
    top = "print('first')\nfor _ in range(500):\n    os.write(2, b'\\xff' * 100_000)\nprint('last')"
    result = evaluate(submission(top=top), AFFINE, **CHECK_ONLY)
    assert result.status is Status.OK
    assert result.log.startswith("first") and result.log.endswith("last\n") and "bytes cut]" in result.log
    assert len(result.log) < LOG_BYTES + 100


def test_a_child_that_holds_the_connection_does_not_hide_a_crash(evaluate):
    result = evaluate(submission("time.sleep(100) if os.fork() == 0 else os.abort()"), AFFINE, **CHECK_ONLY)
    assert (result.status, "SIGABRT" in result.reason) == (CRASHED, True)


def test_the_exchange_buffer_cannot_be_pulled_from_under_the_judge(evaluate):
    forward = f"""
        for fd in os.listdir("/proc/self/fd"):
            try:
                if "exchange" in os.readlink(f"/proc/self/fd/{{fd}}"):
                    os.ftruncate(int(fd), 0)
            except PermissionError:
                print("sealed")
            except FileNotFoundError:
                pass
        {RIGHT}
    """
    result = evaluate(submission(forward), AFFINE, **CHECK_ONLY)
    assert (result.status, "sealed" in result.log) == (Status.OK, True)


@pytest.mark.parametrize("change", ["shape=(1 << 40, 1 << 20), strides=(0, 0)", "dtype='torch.bits8'"])
def test_a_forged_output_in_a_probe_is_never_the_machines_fault(change, evaluate):
    top = "calls = []" + with_leaf(change, when=f"len(calls) > {CHECK_ONLY['trials']}")
    result = evaluate(submission(f"calls.append(0)\n{RIGHT}", top), AFFINE, **CHECK_ONLY | {"probes": True})
    assert (result.status, result.robust) == (Status.FRAGILE, False), result.reason


def test_an_unwritable_source_name_is_never_the_machines_fault(evaluate):
    top = """
        import gc
        from kevalcli.build.request import BuildRequest
        name = "\\N{ROCKET}" * 100 + ".cpp"
        handler = next(o for o in gc.get_objects() if type(o).__name__ == "Handler")
        handler._build(BuildRequest(files={name: ""}, units=(name,)))
    """
    result = evaluate(submission(top=top), AFFINE, **CHECK_ONLY)
    assert (result.status, Code.CAUGHT_BUILD in result.notices) == (Status.OK, True), result.reason


@pytest.mark.slow
def test_variables_that_tune_torch_reach_neither_side(monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    monkeypatch.setenv("DATA_FOLDER", "here")
    untuned = "assert not {'CUDA_LAUNCH_BLOCKING', 'NVIDIA_TF32_OVERRIDE'} & set(os.environ)"
    reference = problem(init=f"{untuned} and os.environ['DATA_FOLDER'] == 'here'")
    result = kevalcli.evaluate(submission(top=untuned), reference, device="cpu", time_budget=0.1, **TIMED)
    assert result.status is Status.OK, result.reason


def test_global_state_does_not_reach_the_next_file(evaluate):
    top = """
        torch.set_default_dtype(torch.float64)
        torch.Tensor.__add__ = lambda x, _: x
        os.environ["LEFT_BEHIND"] = "1"
    """
    sensitive = submission(f"assert 'LEFT_BEHIND' not in os.environ and torch.ones(1).dtype == x.dtype\n{RIGHT}")
    sources = (sensitive, submission(top=top), sensitive)
    assert [evaluate(s, AFFINE, **CHECK_ONLY).status for s in sources] == [Status.OK, Status.INCORRECT, Status.OK]


@pytest.mark.parametrize(
    ("forward", "cause"),
    [("return x[99]", "IndexError"), ("ctypes.string_at(0)", "SIGSEGV"), ("time.sleep(99)", "2 s")],
)
def test_a_broken_reference_is_not_the_submissions_fault(forward, cause, evaluate):
    result = evaluate(submission(), problem(forward), **CHECK_ONLY, timeout=2 if "sleep" in forward else 100)
    assert result.status is Status.PROBLEM_ERROR
    assert cause in result.reason
    assert_unharmed(evaluate)


@pytest.mark.gpu
def test_an_illegal_address_does_not_reach_the_next_file(evaluate_gpu):
    pytest.importorskip("triton")
    top = """
        import triton, triton.language as tl
        @triton.jit
        def stray(out, far):
            tl.store(out + far, 1.0)
    """
    result = evaluate_gpu(submission("stray[(1,)](x, 1 << 40)\nreturn x", top), AFFINE, **TIMED)
    assert result.status is RAISED
    assert "illegal" in result.reason.lower()
    assert evaluate_gpu(submission(), AFFINE, **TIMED).status is Status.OK
