"""Everything that a runner and its owner say to each other."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from kevalcli.build.outcome import BuildOutcome
from kevalcli.core.sources import Problem, Submission
from kevalcli.ipc.convention import Convention, Fingerprint

MAX_LEAVES = 4096
MAX_CALLS = 24
MAX_PIECES = 8192
MAX_TRITON_CACHE_BYTES = 8 << 20

_Size = Annotated[int, Meta(ge=0, lt=2**48)]
_Sizes = Annotated[tuple[_Size, ...], Meta(max_length=64)]
_Duration = Annotated[float, Meta(ge=0, le=1e12)]
_Name = Annotated[str, Meta(max_length=1000)]
ErrorKind = Literal[
    "exception",
    "syntax",
    "build",
    "jit",
    "memory",
    "context_lost",
    "missing_module",
    "missing_api",
    "no_model",
    "no_gradient",
    "no_gpu",
    "called_placeholder",
]
Size = int | float | bool | str | list[int] | None
"""A new value for one of a problem's module-level names."""


def file_name(submission: Submission) -> str:
    """What the submission is called in its scratch folder and in messages."""
    name = PurePosixPath(submission.name).name
    return name if name.endswith(".py") and name.isprintable() and len(name.encode()) < 200 else "submission.py"


class Leaf(Struct, frozen=True, array_like=True):
    """One value in a tree of inputs or outputs. Its bytes lie in the exchange buffer."""

    path: _Name
    kind: _Name
    """"tensor", "float", "int" or "bool"; for anything else, what it is, such as "None"."""
    dtype: _Name = ""
    device: _Name = ""
    shape: _Sizes = ()
    strides: _Sizes = ()
    offset: _Size | None = None
    """From the start of its area. None if there was no room."""


class CallLayout(Struct, frozen=True, array_like=True):
    """One call of the model."""

    tree: bytes
    """The arguments, pickled without their tensors."""
    tensors: list[Leaf]
    random_seed: int
    output_offset: int
    output_size: int


class WeightsRecipe(Struct, frozen=True):
    """How to construct a model. The judge and the runner follow the same recipe."""

    seed: int
    precision: str | None = None
    sizes: dict[str, Size] = {}
    random_norms: bool = False
    on_device: bool = False


class _Message(Struct, frozen=True, tag=True):
    pass


class StartDriver(_Message, frozen=True):
    """The half of opening a GPU that creates no context, and so interrupts no kernel."""


class Open(_Message, frozen=True):
    """Take the device. No code of a submission has run yet."""

    gpu: bool
    cold: bool
    timed: bool = False


class Load(_Message, frozen=True):
    """Import a submission or, with no source, take the problem's own Model."""

    problem: Problem
    sizes: dict[str, Size]
    source: str | None = None
    filename: str = ""
    files: dict[str, str] = {}
    borrowed: tuple[str, ...] = ()
    torch_compile: bool = False
    triton_cache: bytes = b""

    @classmethod
    def of(cls, submission: Submission, borrowed: tuple[str, ...], sizes: Mapping[str, Size]) -> "Load":
        assert submission.problem is not None
        problem = replace(submission.problem, benchmark=None)
        return cls(problem, dict(sizes), submission.source, file_name(submission), submission.files, borrowed)


class DryRun(_Message, frozen=True):
    """Run as much of a submission as works without a device, so that it asks for its builds.

    It is answered twice: after the import, and after the constructor and `forward`. Between the two, each kernel
    that Triton compiles is announced by `Compiling`, and followed by an `Ack`.
    """

    load: Load
    arch: str
    precision: str | None = None
    with_triton: bool = False


class Compiling(_Message, frozen=True):
    pass


class PackTritonCache(_Message, frozen=True):
    """After a dry run."""


class Construct(_Message, frozen=True):
    weights: WeightsRecipe
    arguments: bytes | None
    """The pickled result of `get_init_inputs()`; None where the runner has to call it itself."""
    axes: bytes = b""
    """For that call, pickled."""


class Attach(_Message, frozen=True):
    """Map the exchange buffer whose descriptor comes with this message."""

    size: int


class Calls(_Message, frozen=True):
    layouts: list[CallLayout]
    convention: Convention = Convention()
    inspect: bool = False
    """Poison free memory before the call, and look for failed launches after it."""
    hand_back: bool = False
    """After an inspected call, copy the inputs back to where they lay, for the judge to see what it wrote."""
    poison: list[int] = []
    guarded_side: Literal["", "start", "end"] = ""
    """In an inspected call: the side of each tensor that touches unmapped memory."""
    tight: bool = False
    """It nearly fills the device: use the inputs where they lie, and cache nothing after an inspected call."""


class KeepInputs(_Message, frozen=True):
    """Keep these inputs for `Profile` and `Loop`."""

    calls: Calls


class AttachLatch(_Message, frozen=True):
    """Map the counters of the judge's latch on a GPU, whose descriptor comes with this message."""


class QueueEmpty(_Message, frozen=True):
    """Queue a kernel that does nothing behind the latch, for each of these numbers."""

    first: int
    count: int


class Locate(_Message, frozen=True):
    """Make one call, and say where its outputs were."""

    layout: CallLayout
    convention: Convention
    own_inputs: bool


class Lend(_Message, frozen=True):
    """Answer with the descriptors of these pieces of `Located`."""

    first: int
    count: int


class Queue(_Message, frozen=True):
    """Queue timed calls behind the latch. It is answered twice: before the first call, and after the last."""

    layouts: list[CallLayout]
    first: int
    convention: Convention
    own_inputs: bool
    hold: bool
    """Make every stream wait for the latch."""
    located: bool
    """The judge reads the outputs where they were located. Otherwise they are copied to the exchange buffer."""


class Drain(_Message, frozen=True):
    """Wait for the device."""


class Arm(_Message, frozen=True):
    """Make ready for one timed call on the CPU, whose inputs are not there yet."""

    layout: CallLayout
    convention: Convention
    own_inputs: bool
    """Call it on copies, since it may keep them."""


class Go(_Message, frozen=True):
    """The inputs are there, and the judge's clock is running."""


class Profile(_Message, frozen=True):
    """Profile calls on the last inputs."""

    once: bool
    """For a slow call on a GPU: a single call gives every figure."""


class Loop(_Message, frozen=True):
    """Call on the last inputs, back to back, until `Stop` comes."""

    burst: int


class StartProfiler(_Message, frozen=True):
    """Let a profiler around the runner see the calls from here on, and so neither warm-up nor tuning."""


class Stop(_Message, frozen=True):
    pass


class Ping(_Message, frozen=True):
    """Only answer, so that the time that a runner takes to start is not charged to the next command."""


class Ack(_Message, frozen=True):
    pass


class Constructed(_Message, frozen=True):
    fingerprints: Annotated[list[Fingerprint], Meta(max_length=100_000)]
    eval_mode: bool = False
    """Whether a layer whose output depends on the mode has left training mode."""


class Ran(_Message, frozen=True):
    outputs: Annotated[list[Annotated[list[Leaf], Meta(max_length=MAX_LEAVES)]], Meta(max_length=MAX_CALLS)]
    times_ms: Annotated[list[_Duration], Meta(max_length=MAX_CALLS)]
    host_ms: Annotated[list[_Duration], Meta(max_length=MAX_CALLS)]
    launch_error: _Name = ""
    tf32: _Name = ""
    fell_back: bool = False
    """Whether a library may have taken another algorithm, since an allocation failed."""
    wrote_outside: bool = False
    moved: bool = False
    """Whether an output was not where it had been located."""


class Located(_Message, frozen=True):
    """With no leaves, the outputs cannot be lent."""

    leaves: Annotated[list[Leaf], Meta(max_length=MAX_LEAVES)] = []
    starts: Annotated[list[_Size], Meta(max_length=MAX_LEAVES)] = []
    """Of each tensor, in the exchange buffer and the pieces laid end to end."""
    pieces: Annotated[list[_Size], Meta(max_length=MAX_PIECES)] = []
    """The sizes of the pieces of the runner's memory that hold them."""


class ActivityTotal(Struct, frozen=True, array_like=True):
    kind: Literal["kernel", "copy", "memset"]
    name: _Name
    count: _Size
    time_ms: _Duration


class Profiled(_Message, frozen=True):
    peak_bytes: _Size
    activities: Annotated[list[ActivityTotal], Meta(max_length=2000)] | None
    repeatable: bool = True
    lone_call_ms: _Duration = 0


class Looped(_Message, frozen=True):
    calls: _Size


class TritonCache(_Message, frozen=True):
    packed: Annotated[bytes, Meta(max_length=MAX_TRITON_CACHE_BYTES)]


class Failed(_Message, frozen=True):
    """A claim, which the judge checks wherever it could excuse the submission."""

    kind: ErrorKind
    summary: _Name
    traceback: Annotated[str, Meta(max_length=20_000)] = ""
    missing_module: _Name = ""


class Built(Struct, frozen=True):
    """The answer to a `BuildRequest`. Builds have a channel of their own, since any thread may start one."""

    outcome: BuildOutcome
    library: bytes


RunnerCommand = (
    StartDriver
    | Open
    | Load
    | DryRun
    | Construct
    | Attach
    | Calls
    | KeepInputs
    | Profile
    | Loop
    | StartProfiler
    | Stop
    | Ping
) | (Arm | Go | AttachLatch | QueueEmpty | Locate | Lend | Queue | Drain | PackTritonCache)
Reply = Ack | Compiling | Constructed | Ran | Located | Profiled | Looped | TritonCache | Failed
