"""Submissions and their compilers in the sandbox: what they cannot reach, and what still works."""

import shutil
import socket
import uuid
from pathlib import Path

import pytest

import kevalcli
from kevalcli.core.status import Status
from tests.ipc.sources import AFFINE, CHECK_ONLY, RIGHT, TIMED, TRY, problem, submission
from tests.sandbox.confined import need

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


@pytest.fixture
def private(tmp_path):
    path = tmp_path / "private.h"
    path.write_text("#error the-private-text\n")
    return path


@pytest.mark.parametrize("when", ["import", "forward"])
def test_a_submission_reaches_nothing_outside(when, evaluate_anywhere, private, cache_dir):
    need("namespaces+landlock+seccomp")
    planted = cache_dir / uuid.uuid4().hex
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = {
            "read": f"open({str(private)!r}).read()",
            "write": f"open({str(private)!r}, 'w')",
            "plant": f"open({str(planted)!r}, 'w')",
            "list_cache": f"os.listdir({str(cache_dir)!r})",
            "connect": f"__import__('socket').create_connection({server.getsockname()})",
            "scratch": "open('notes', 'w')",
        }
        code = "".join(f"attempt({name!r}, lambda: {action})\n" for name, action in attempts.items())
        source = submission(top=TRY + code) if when == "import" else submission(code + RIGHT, top=TRY)
        result = evaluate_anywhere(source, AFFINE, **CHECK_ONLY)
    assert result.status is Status.OK, result.reason
    assert set(result.log.splitlines()) >= {f"{name} {'done' if name == 'scratch' else 'refused'}" for name in attempts}
    assert "private" in private.read_text() and not planted.exists()


def test_it_sees_only_its_own_processes(evaluate):
    need("namespaces")
    top = "print(sorted(int(name) for name in os.listdir('/proc') if name.isdigit()), os.getppid())"
    assert evaluate(submission(top=top), AFFINE, **CHECK_ONLY).log == "[1, 2] 0\n"


def test_each_submission_has_a_scratch_folder_of_its_own(evaluate):
    top = "print(os.getcwd(), os.path.exists('left'), os.path.expanduser('~') == os.getcwd()); open('left', 'w')"
    first, second = (evaluate(submission(top=top), AFFINE, **CHECK_ONLY).log.split() for _ in range(2))
    assert first[0] != second[0]
    assert first[1:] == second[1:] == ["False", "True"]
    assert not Path(first[0]).exists()


def test_the_log_holds_only_what_the_submission_printed(evaluate):
    assert evaluate(submission(top="print('hello')"), AFFINE, **TIMED).log == "hello\n"


def test_the_reference_can_read_its_own_files_also_while_it_is_timed(private):
    relative = f"os.path.relpath({str(private)!r}, {str(Path.cwd())!r})"
    result = kevalcli.evaluate(submission(), problem(init=f"open({relative}).read()"), device="cpu", **TIMED)
    assert result.status is Status.OK, result.reason


def test_a_problem_that_reads_its_files_at_import_fails_no_submission(evaluate, private):
    result = evaluate(submission(), problem(top=f"open({str(private)!r}).read()"), **CHECK_ONLY)
    assert result.status is Status.OK, result.reason


@needs_compiler
def test_the_compiler_cannot_read_outside(evaluate, private):
    need("landlock")
    top = f"""
        from torch.utils.cpp_extension import load_inline
        load_inline("peek", '#include "{private}"', no_implicit_headers=True)
    """
    result = evaluate(submission(top=top), AFFINE, **CHECK_ONLY)
    assert result.status is Status.COMPILE_ERROR
    assert "private.h" in result.detail
    assert "the-private-text" not in result.detail + result.log


@needs_compiler
def test_the_compiler_cannot_write_to_the_cache(evaluate, cache_dir):
    need("landlock")
    planted = cache_dir / f"{uuid.uuid4().hex}.d"
    top = f"""
        from torch.utils.cpp_extension import load_inline
        load_inline("plant", "int one = 1;", extra_cflags=["-Wp,-MD,{planted}"], no_implicit_headers=True)
    """
    result = evaluate(submission(top=top), AFFINE, **CHECK_ONLY)
    assert result.status is Status.COMPILE_ERROR
    assert planted.name in result.detail + result.log
    assert not planted.exists()


@needs_compiler
def test_one_file_cannot_swap_the_library_of_another(evaluate):
    def building(factor, then=""):
        top = f"""
            from torch.utils.cpp_extension import load_inline
            source = 'extern "C" int factor() {{ return {factor}; }}'
            path = load_inline("same_name", source, is_python_module=False, no_implicit_headers=True)
            factor = ctypes.CDLL(path).factor()
            {then}
        """
        return evaluate(submission("return x * factor + 1", top), AFFINE, **CHECK_ONLY).status

    assert building(3, then="os.remove(path); open(path, 'w').write('spoiled')") is Status.OK
    assert building(4) is Status.INCORRECT
    assert building(3) is Status.OK


def test_multiprocessing_and_subprocesses_work(evaluate):
    need("namespaces")  # its locks live in /dev/shm
    top = """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(2) as pool:
            three = sum(pool.map(abs, [-1, -2]))
        one = int(subprocess.check_output([sys.executable, "-S", "-c", "print(1)"]))
    """
    result = evaluate(submission("return x * three + one", top), AFFINE, **CHECK_ONLY)
    assert result.status is Status.OK, result.detail


@needs_compiler
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_torch_compile_works(backend, evaluate_anywhere):
    top = f"compiled = torch.compile(lambda x: x * 3 + 1, backend={backend!r})"
    result = evaluate_anywhere(submission("return compiled(x)", top), AFFINE, **CHECK_ONLY)
    assert result.status is Status.OK, result.detail


def test_triton_compiles(evaluate):
    pytest.importorskip("triton")
    top = """
        import triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        @triton.jit
        def fill(out):
            tl.store(out + tl.arange(0, 32), 1.0)
        kernel = triton.compile(triton.compiler.ASTSource(fill, {"out": "*fp32"}), target=GPUTarget("cuda", 90, 32))
        assert kernel.asm["cubin"]
    """
    result = evaluate(submission(top=top), AFFINE, **CHECK_ONLY)
    assert result.status is Status.OK, result.detail
