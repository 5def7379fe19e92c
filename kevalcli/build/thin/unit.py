"""One source file on the thin route: whether the route covers it, and the headers that it is compiled against."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kevalcli.build.commands import Commands
from kevalcli.build.request import split_flags
from kevalcli.build.thin import support, syntax
from kevalcli.build.thin.header_index import is_own
from kevalcli.build.thin.headers import header_text
from kevalcli.build.thin.lookup import IN_USE, HeaderLookup
from kevalcli.build.thin.prepare import HOST, CompilerPass, Gap, Preparation, passes_for
from kevalcli.build.thin.slicer import Slice
from kevalcli.core.cpp import without_comments, without_literals

MAX_SOURCE_CHARACTERS = 1 << 20

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:[<"]([^>"\n]+)[>"])?', re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)
_BINDINGS = "torch/csrc/utils/pybind.h"

# Flags that can neither change what torch's headers say, nor make an error of a warning in them.
_HARMLESS_FLAG = re.compile(
    r"-O\w*|-[gGwv]\d?|-I.*|-l.+|-L.+|-W(?!error|[apl],)[\w-]+|-m(?!32)[\w.=-]+|[\w.=,]+"
    r"|-f(no-)?(fast-math|unroll-\w*-?loops|openmp(-simd)?|PIC|tree-vectorize|math-errno|omit-frame-pointer|inline-functions"
    r"|strict-aliasing|finite-math-only|unsafe-math-optimizations|trapping-math|p-contract=\w+|diagnostics-color\S*)"
    r"|--?(use_fast_math|lineinfo|generate-line-info|expt-relaxed-constexpr|(expt-)?extended-lambda|restrict|verbose"
    r"|extra-device-vectorization|allow-unsupported-compiler|res-usage|resource-usage|disable-warnings)"
    r"|--?(arch|gpu-architecture|gencode|generate-code|code|gpu-code|maxrregcount|ftz|fmad|prec-div|prec-sqrt|threads|t"
    r"|optimize|dopt|diag-suppress|default-stream=legacy)(=.*)?"
)
_WIDENS_HEADERS = re.compile(r"-m|-fopenmp")


class Unit:
    def __init__(self, name: str, commands: Commands, prepared: Preparation, progress: Callable[[str], None]) -> None:
        """Raises `Gap` where the outcome could differ from the stock route's."""
        request = commands.request
        self.name = name
        self.commands = commands
        self.is_cuda = request.is_cuda_unit(name)
        self.flags = _host_visible(split_flags(request.cuda_cflags if self.is_cuda else request.cflags))
        self.source = self._with_local_headers(name, set())
        if len(self.source) > MAX_SOURCE_CHARACTERS or "__has_include" in self.source:
            raise Gap("the source is very large, or asks which headers exist")
        self.words = set(syntax.WORD.findall(without_literals(self.source)))
        self._check_features()
        self.lookups = prepared.lookups(passes_for(commands.compiler(name)) if self.is_cuda else [HOST], progress)
        self.lookup = next(iter(self.lookups.values()))
        self.headers = self._torch_headers()
        self.visible = self.visible_in(self.lookup)
        self._check_macros()

    @property
    def sees_no_more_than_indexed(self) -> bool:
        """-fopenmp and -mavx2 make the real headers declare names that the index lacks."""
        return not any(map(_WIDENS_HEADERS.match, self.flags))

    def thin_headers(self, *, wide: bool) -> dict[str, str]:
        """The text that takes the place of each torch header that the source includes."""
        source = " ".join([self.source, *(flag.partition("=")[2] for flag in self.flags if flag.startswith("-D"))])
        with IN_USE:
            slices = {
                one: Slice(lookup.widened if wide else lookup, self.visible_in(lookup), source)
                for one, lookup in self.lookups.items()
            }
            return {header: self._thin_header(header, slices) for header in self.headers}

    def compiler(self, headers: Path) -> list[str]:
        """The stock command, with `headers` in place of torch's."""
        real = self.commands.toolchain.torch_includes
        return [str(headers) if word in real else word for word in self.commands.compiler(self.name)]

    def _thin_header(self, header: str, slices: Mapping[CompilerPass, Slice]) -> str:
        texts = {one: header_text(sliced, sliced.lookup.ids[header]) for one, sliced in slices.items()}
        if self.is_cuda:
            tests = {one: f"__CUDA_ARCH__ == {one.arch}0" if one.arch else "!defined(__CUDA_ARCH__)" for one in texts}
            text = "#if 0\n" + "".join(f"#elif {tests[one]}\n{text}" for one, text in texts.items())
            text += "#else\n#error keval has no index for this architecture\n#endif\n"
        else:
            text = texts[HOST]
        binds = self.lookup.ids[_BINDINGS] in self.lookup.included_by(self.lookup.ids[header])
        if binds and self.words & {"PYBIND11_MODULE", "pybind11", "py", "wrap_pybind_function"}:
            text += (support.HERE / "binder.h").read_text()
        return text

    def _with_local_headers(self, name: str, seen: set[str]) -> str:
        """The source without comments, and with the text of each local header after its `#include`."""
        seen.add(name)
        files = self.commands.request.files

        def expand(include: re.Match[str]) -> str:
            if include[1] is None:
                raise Gap("a macro names the header of an #include")
            ending = "/" + include[1].rpartition("../")[2].removeprefix("./")
            local = (file for file in files if f"/{file}".endswith(ending) and file not in seen)
            return "\n".join([include[0], *(self._with_local_headers(file, seen) for file in local)])

        return _INCLUDE.sub(expand, without_comments(files[name]))

    def _torch_headers(self) -> list[str]:
        headers = []
        for header in dict.fromkeys(_INCLUDE.findall(self.source)):
            if all(header in lookup.ids for lookup in self.lookups.values()) and is_own(header):
                headers.append(header)
            elif any(Path(folder, header).exists() for folder in self.commands.toolchain.torch_includes):
                raise Gap(f"<{header}> is not among the headers that the thin route covers")
        return headers

    def visible_in(self, lookup: HeaderLookup) -> frozenset[int]:
        return frozenset().union(*(lookup.included_by(lookup.ids[header]) for header in self.headers))

    def _check_features(self) -> None:
        from_torch = self.commands.toolchain.torch_flags(self.commands.request.cuda)
        for flag in self.flags:
            if not (_HARMLESS_FLAG.fullmatch(flag) or flag in from_torch.cflags or re.match(r"-[DU]\w", flag)):
                raise Gap(f"the flag {flag} may change what torch's headers mean")
        if any(word.startswith("TORCH_LIBRARY") for word in self.words):
            raise Gap("TORCH_LIBRARY needs the whole dispatcher")
        if "-fopenmp" in self.flags and self.words & {"parallel_for", "parallel_reduce"}:
            raise Gap("-fopenmp changes at::parallel_for")

    def _check_macros(self) -> None:
        """A slice has its macros expanded already, so none of the submission's may have a say in torch's text."""
        lookup, files = self.lookup, self.lookup.index.files
        own = frozenset(file for file in self.visible if is_own(files[file]))
        if not self.commands.request.cuda and any(files[file].startswith("c10/cuda/") for file in own):
            raise Gap("a CUDA header is included in an extension without CUDA")
        defined = [found[1] for flag in self.flags if (found := re.match(r"-[DU](\w+)", flag))]
        included: frozenset[int] = frozenset()
        position = 0
        for include in (found for found in _INCLUDE.finditer(self.source) if found[1] in self.headers):
            defined += _DEFINE.findall(self.source, position, include.start())
            position = include.start()
            added = lookup.included_by(lookup.ids[include[1]]) - included
            included |= added
            # CUDA's own switches act on CUDA's headers, which are the real ones on either route.
            relevant = (name for name in defined if not name.startswith("__CUDA_NO_"))
            if name := next((name for name in relevant if lookup.has_word(name, added)), None):
                raise Gap(f"the macro {name} is set before <{include[1]}>, which uses that name")
        if name := next(
            (word for word in self.words if word.startswith("PYBIND11_") and word != "PYBIND11_MODULE"), None
        ):
            raise Gap(f"the binder has no {name}")


def _host_visible(flags: Sequence[str]) -> list[str]:
    """The flags one by one, with those for the host compiler unwrapped and those for ptxas left out."""
    found = []
    words = iter(flags)
    for word in words:
        option, equals, value = word.partition("=")
        if option in ("-Xcompiler", "--compiler-options"):
            found += re.split(r"[ ,]+", value if equals else next(words, ""))
        elif option in ("-Xptxas", "--ptxas-options"):
            _ = equals or next(words, "")
        else:
            found.append(word + next(words, "") if word in ("-D", "-U", "-I") else word)
    return found
