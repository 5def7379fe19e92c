import ctypes
import subprocess

import pytest

from kevalcli.build.loading import check_symbols


@pytest.fixture
def link(tmp_path):
    def link(name, source, *flags):
        path = tmp_path / name
        command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", path, f"-L{tmp_path}", *flags]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    return link


def test_a_symbol_that_nothing_defines_is_named(link):
    with pytest.raises(ImportError, match="nowhere"):
        check_symbols(link("a.so", "int nowhere(); int f() { return nowhere(); }"), None)


def test_also_beside_a_library_that_it_finds_itself_or_only_names(link, tmp_path):
    link("libown.so", "int own() { return 0; }")
    source = 'const char* name = "libabsent.so.1"; int own(), nowhere(); int f() { return own() + nowhere(); }'
    with pytest.raises(ImportError, match="nowhere"):
        check_symbols(link("a.so", source, "-lown", f"-Wl,-rpath,{tmp_path}"), None)


def test_a_module_needs_its_init_function(link):
    library = link("a.so", 'extern "C" void PyInit_mine() {}')
    check_symbols(library, "mine")
    with pytest.raises(ImportError, match="PyInit_other"):
        check_symbols(library, "other")


def test_a_library_that_this_machine_lacks_is_not_held_against_it(link):
    driver = link("libdriver.so", "int launch() { return 0; }")
    library = link("a.so", "int launch(); int f() { return launch(); }", "-ldriver")
    driver.unlink()
    with pytest.raises(OSError, match="libdriver"):
        ctypes.CDLL(str(library))
    check_symbols(library, None)
