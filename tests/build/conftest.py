import contextlib
from pathlib import Path

import pytest

from kevalcli.build import standin, toolchain
from kevalcli.build.builder import Builder
from kevalcli.build.request import BuildRequest
from kevalcli.device.inventory import visible_gpus


@pytest.fixture(scope="session")
def arch():
    return next((gpu.arch for gpu in visible_gpus()[0]), "9.0")


@pytest.fixture(scope="session")
def has_cuda(cache_dir):
    return toolchain.load(cache_dir).cuda is not None


@pytest.fixture
def needs_cuda(has_cuda):
    if not has_cuda:
        pytest.skip("needs nvcc and a CUDA build of torch")


@pytest.fixture(scope="session")
def builder(cache_dir, arch):
    return Builder(cache_dir, arch=arch)


@pytest.fixture(scope="session")
def plain():
    """A request without torch's headers, which builds in a moment by either route."""

    def request(text="int answer() { return 42; }", **fields):
        return BuildRequest(files={"main.cpp": text}, units=("main.cpp",), **fields)

    return request


@pytest.fixture(scope="session")
def standing_in():
    """Installs the stand-in for one block. Yields torch's module, and a list of each request with its outcome."""

    @contextlib.contextmanager
    def installed(build, scratch, install=standin.install):
        extension = standin.preload()
        before, seen = dict(vars(extension)), []

        def build_and_read(request):
            seen.append((request, build(request)))
            library = seen[-1][1].library
            return seen[-1][1], Path(library).read_bytes() if library else b""

        install(build_and_read, scratch)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(scratch)
                yield extension, seen
        finally:
            vars(extension).update(before)

    return installed
