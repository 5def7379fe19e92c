"""The figures for measuring that were read off a machine: an H100 and an H200, and two shared virtual cores.

What depends on the card is a field of `Tuning`. The constants below it describe the host, or are budgets.
"""

import math
from typing import NamedTuple


class Sensors(NamedTuple):
    """How a card shows itself through NVML."""

    step_s: float
    """How often its energy counter moves. A counter with another beat is read by the clock."""
    jitter_s: float
    """How late a tick of that can be seen."""
    rise_s: float
    """How long the power that it reports lags its load."""
    busy_percent: int
    """The least utilisation that it reports while its kernels never stop."""
    poll_s: float = 0.002
    agreement: float = 0.02
    """Two steps of the counter that are this close, as a share, need no third."""
    stuck_s: float = 1.5
    """A counter that stands still for this long does not work."""
    cool_down_s: float = 1.0
    """The pause before a throttled card is timed again."""


class Tuning(NamedTuple):
    drift: tuple[float, float]
    """The least standard deviation of one timing between processes: a share of it, and milliseconds."""
    agreement_ms: float
    """How far the judge's clock and an honest runner's usually differ over one short call."""
    shortest_ms: float
    """The resolution of the timers."""
    ceiling_sizes: tuple[int, int]
    """The bytes of a copy and the side of a matrix that reach the device's best rates."""
    cache_bytes: int
    """What its caches may hold of a call's tensors, which then need not reach memory."""
    copies_scatter: float
    """How much the time of the judge's own copies varies, as a share of it."""
    unresolved_ms: float
    """A difference between two runs that their samples cannot rule out, however many there are."""
    chunk: int
    """How many elements to compare at a time."""
    round_bytes: int
    """The inputs and outputs of a timed round that is long enough."""
    context_bytes: int
    """What the judge and its runners hold before they have a tensor."""
    agreement_share: float = 0.01
    """How far the two clocks usually differ over a long call, as a share of it."""
    alternates: bool = False
    """Whether its speed wanders so much that the submission and the reference must take turns."""
    even_ms: float = 0
    """Calls shorter than this fall into groups, so that a median of single ones jumps."""
    uneven_ms: float = 0
    """How far from their median such calls lie at most."""
    most_in_a_mean: int = 1
    """How many such calls are averaged at most."""
    uneven_samples: int = 0
    """For each call that a mean holds beyond the first. With fewer, a run of like calls ends the timing by luck."""
    places: int = 1
    """How many places in memory a call's tensors take turns in, where the place changes the time."""
    place_bytes: int = 0
    """The size from which a tensor's place matters."""
    empty_calls: int = 0
    """How many calls measure the switches between two processes."""
    pooled_runners: int = 1
    """Over how many of the latest runners those calls are spread."""
    empty_call_ms: float = 0
    """What a kernel that does nothing takes."""
    most_empty_ms: float = 0
    """The most that is taken to lie between two events with nothing to time."""
    least_call_ms: float = 0
    """No kernel takes less."""
    switch_spread_ms: float = 0
    """How much the switches to and from two processes can differ."""
    switch_after_ms: float = 0
    """How much longer the switch takes after a kernel that moves much data than after an empty one."""
    switch_growth_bytes: tuple[int, int] = (128 << 10, 40 << 20)
    """The sizes between which that grows."""
    switch_bound_ms: float = 0
    """A window that is further than this from a runner's own reading differs by more than the switches can."""
    window_alone_ms: float = 0
    """From this length on, the judge's window alone is within 0.5% of a call."""
    enough_windows: int = 0
    """To be sure of a shorter call within `agreement_ms`. Its runner's events then give the fine figure."""
    steady_ms: float = 0
    """A longer reference varies by more than a microsecond with the place of its tensors."""
    bus_bytes_per_ms: float = 0
    """The most that can cross between the device and the host."""
    settling_ms: float = 0
    """How long short calls have to run before their time is steady."""
    launch_drift_ms: float = 0
    """The standard deviation between processes that each launch adds to a call."""
    most_launch_drift: float = 0
    """The most that all its launches add, as a share of a call."""
    launch_gap_ms: float = 0
    """The most that the device idles around one queued launch."""
    idle_around_a_call_ms: float = 0
    """The most that it idles around a call that does not wait for the host."""
    launch_ms: float = 0
    """A kernel that runs for less than this costs mostly its launch."""
    sensors: Sensors = Sensors(step_s=0.1, jitter_s=0.02, rise_s=0.1, busy_percent=100)
    """By default the slowest usual beat, and a whole step of it to rise in."""
    profiler_slack_ms: float = 0
    """How much longer a very short kernel may read under the profiler."""
    negligible_bytes_per_ms: float = 0
    """A copy of outputs this small for the length of their call adds under 0.2%."""
    least_free_bytes: int = 0
    """With less free, a library may find no room for its handle, its code or its workspace."""
    copy_queues: int = 8
    """For each copy engine. The default is CUDA's."""
    wake_up_calls: int = 8
    """After so many empty calls, a card that was idle reads as usual."""
    least_loop_share: float = 0.1
    """A loop over one input, warm in L2, may be this much faster than the checked calls. Any less is skipped work."""
    first_call_busy_s: float = 40
    """How long a first call may keep it busy only once, as when cuDNN tries its algorithms."""
    many_orders_ms: float = 80
    """One call this long has met more orders of its warps than a few short ones."""


CPU = Tuning(
    drift=(0.15, 0.03),  # a shared core's speed changes for seconds at a time; and waking threads
    agreement_ms=0.03,
    shortest_ms=1e-5,
    ceiling_sizes=(8 << 20, 768),  # timed inputs may lie in the caches
    cache_bytes=8 << 20,
    copies_scatter=0.1,
    unresolved_ms=0.002,  # one Python call
    chunk=1 << 18,
    round_bytes=128 << 20,
    context_bytes=1 << 30,
    alternates=True,
)
GPU = Tuning(
    drift=(0.003, 0.0002),
    agreement_ms=0.0006,
    shortest_ms=0.0005,
    ceiling_sizes=(1 << 30, 4096),
    cache_bytes=128 << 20,
    copies_scatter=0.03,
    unresolved_ms=0.002,  # a short kernel's calls fall into groups about this far apart
    chunk=1 << 25,
    round_bytes=1 << 30,
    context_bytes=2560 << 20,
    even_ms=0.3,  # about half of the calls of a 66 µs copy take 1.7 µs longer
    uneven_ms=0.003,
    most_in_a_mean=4,
    uneven_samples=40,
    places=4,  # the same copy takes up to 1.2% longer between one pair of blocks than between another
    place_bytes=1 << 20,
    empty_calls=64,  # their windows scatter by 1.6 µs
    pooled_runners=5,  # one runner's median scatters by 0.8 µs, while the switches differ by 0.3 µs between runners
    empty_call_ms=0.0015,
    most_empty_ms=0.003,
    least_call_ms=0.00135,
    switch_spread_ms=0.0013,
    switch_after_ms=0.0046,
    switch_bound_ms=0.0092,
    window_alone_ms=0.4,
    enough_windows=48,
    steady_ms=0.05,
    bus_bytes_per_ms=64e6,  # PCIe 5
    settling_ms=100,  # for some 70 ms after a pause, a matrix product takes 3 µs longer
    launch_drift_ms=0.0001,  # a call of 25 launches read 93 µs in one process and 98 µs in the next
    most_launch_drift=0.06,  # and one of 60 launches, 98 to 115 µs
    launch_gap_ms=0.004,
    idle_around_a_call_ms=0.01,
    launch_ms=0.005,
    # A read takes up to 12 ms.
    sensors=Sensors(step_s=0.1, jitter_s=0.035, rise_s=0.03, busy_percent=98, cool_down_s=0.2),
    profiler_slack_ms=0.1,
    negligible_bytes_per_ms=2 << 20,
    least_free_bytes=256 << 20,
    copy_queues=2,  # with 8, a runner's context takes 40 ms longer to create and to end
    least_loop_share=0.25,
    first_call_busy_s=10,
    many_orders_ms=20,
)
OTHER_GPU = Tuning(
    drift=(0.01, 0.001),
    agreement_ms=0.006,
    shortest_ms=0.0005,  # as CUDA documents for its events
    ceiling_sizes=(1 << 30, 4096),
    cache_bytes=128 << 20,  # the largest L2 that any card has
    copies_scatter=0.05,
    unresolved_ms=0.004,
    chunk=1 << 25,
    round_bytes=1 << 30,
    context_bytes=1536 << 20,
    empty_calls=64,
    most_empty_ms=0.01,
    least_call_ms=0.0005,
    switch_spread_ms=0.005,
    switch_bound_ms=0.02,
    window_alone_ms=1.2,
    enough_windows=48,
    steady_ms=0.05,
    bus_bytes_per_ms=64e6,
    launch_drift_ms=0.0003,
    most_launch_drift=0.1,
    launch_gap_ms=0.01,
    idle_around_a_call_ms=0.02,
    launch_ms=0.008,
    profiler_slack_ms=0.2,
    negligible_bytes_per_ms=256 << 10,  # its memory may be ten times slower
    least_free_bytes=384 << 20,
)
"""For a card that no figures were read off: no corrections, wide margins, and more trust in its runner's events."""
_TUNED_ARCH = "9.0"
_NVLINK_C2C_BYTES_PER_MS = 450e6


def gpu_tuning(arch: str, processor: str = "") -> Tuning:
    """An Arm host may be a Grace, which has a faster link to its GPU than PCIe."""
    tuning = GPU if arch == _TUNED_ARCH else OTHER_GPU
    return tuning._replace(bus_bytes_per_ms=_NVLINK_C2C_BYTES_PER_MS) if processor == "aarch64" else tuning


def switch_after_ms(tuning: Tuning, size: int) -> float:
    """For a kernel that moves this many bytes."""
    least, most = tuning.switch_growth_bytes
    return tuning.switch_after_ms * min(math.log1p(size / least) / math.log1p(most / least), 1)


WARM_UP_MS = ROUND_MS = 15
TURN_MS = 6
"""A round where two sides take turns. The shorter it is, the more of the drift they share."""
SLOW_CALL_MS = 75
"""Such a call needs no warm-up, is profiled once, and dwarfs the host's part in it."""
AUTOTUNE_WARM_UP_MS, AUTOTUNE_MS = 5, 20
"""For each config of a Triton autotuner: the median of about 150 short calls, or of 20 that take a millisecond."""
QUEUEING_MS = (2.0, 1.2)
"""How long a runner may take to queue a round behind the latch, and each call in it."""
HEAD_START_MS = 0.91
"""With the flush, about 1 ms, in which the host queues a call. Forward and backward in Triton take it 0.3 ms."""
SHORT_HEAD_START_MS, QUICK_HOST_MS = 0.23, 0.15
"""It is enough for a call that the host queues this quickly."""
QUEUES_IN_TIME = 0.9
"""The share of the head start in which the host has to queue a call, for it to be timed behind the latch."""
HOST_BOUND_SHARE = 0.7
"""A call that keeps the host for this share of its head start and its time leaves the device waiting."""
IDLE_FACTOR = 1.5
"""A call that takes this many times as long as its kernels is bound by the host."""
LOOP_FACTOR = 2
"""So is a loop of calls, each of which keeps the host this many times as long as the device."""
PAUSED_ROUND_S, PAUSED_ROUND_FACTOR = 0.25, 4
"""A paused runner is needed if its round outlasts this wait, plus so many times what the round should take."""
SLOW_HOST_MS = 0.6
"""A call that keeps the host this long may often use up its head start."""
LONG_PYTHON_MS = 0.3
"""A call that keeps the host this much longer than its kernels run can use up its head start on a slower core."""
HANDING_OVER_MS = 50
"""More than keval's own steps add to a trial's call."""
HOST_LAUNCH_MS = 0.05
"""What the host may take for a call of one launch."""
HOST_DRIFT = 0.15
"""The standard deviation between processes of a time that follows the host's, as a share of it."""
MOST_DRIFT = 0.35
"""The most that any time is taken to differ between processes, as a share of it."""
PAIRED_DRIFT = 0.02
"""What is left of the drift between two processes that take turns."""
PAIRED_FIXED_SHARE = 0.25
"""And the share of the fixed drift that is left."""
HOST_MARGINS = 10
"""The host's time differs between processes by about this many times a gate's default margin, whatever the code."""
BUSY_HOST = 3
"""How many times as long the same Python has been seen to take beside a machine full of compilers."""
SLOW_CONSTRUCTOR_S = 0.1
"""Where one takes longer, weights that need not be the problem's own are drawn on the device."""
CORES_FOR_A_GPU = 3
"""What a GPU's judge and runners need to keep it fed."""
BUSY_CORES_SHARE = 0.5
"""With more running threads than this share of the logical cores, they must share physical ones."""
OPENMP_SPINS = 3000
"""By default OpenMP's idle threads spin for milliseconds, on the cores that the other side needs."""
FEW_WEIGHTS = 1 << 16
"""So many are summed on the host in less time than CUDA takes to load the kernels for it."""

LEAST_ROUNDS, LEAST_SAMPLES, MOST_SAMPLES = 3, 9, 1000
OF_GROWING_DRIFT, OF_FIXED_DRIFT = 0.7, 0.25
"""A median whose own error is below these shares of the drift widens its interval little."""
LEAST_PAIRS, ENOUGH_PAIRS, PAIRED_ERROR = 6, 20, 0.015
"""For rounds that alternate: how many pairs give a speedup, and the count and the error at which they may end."""
BUDGETS_FOR_FEW_CALLS, BUDGETS_FOR_FEW_PAIRS = 4, 3
"""How many times its `time_budget` a side may take while it has too few of them."""
NOISY_ERROR = 0.1
"""Beyond the drift. It earns a notice."""
TOO_SLOW_TO_RETAKE_MS = 1000

MOST_QUEUED_CALLS = 12
"""In a round. A stream holds about a thousand launches before the next one waits."""
MOST_MOVES, MOST_LATE = 3, 8
"""How often outputs may move, or a runner be late in a row, before it is taken for its habit."""
MOST_SWITCH_SPREADS = 4
"""How far the pooled time of an empty call may lie above the quickest runner's."""
DRAIN_GRACE_S = 2.0
"""How long a round may still run after its runner says that it has ended."""
DISAGREEMENT, BEYOND_NOISE = 5, 50
"""In units of `agreement_ms`: when a runner's reading earns a notice, and when it is taken for forged."""
CALLS_TO_ACCUSE = 8
"""Each of which hid most of its time."""
MARGINS_FOR_FEW_CALLS = 10
"""With fewer calls, each must have hidden this many times the margin for noise."""
LEAST_WINDOWS_SHARE = 0.25
"""Of `enough_windows`, however long the call."""

CANARY_MS, CANARY_CALLS = 25, 15
"""The budget for checking whether a reference's time still holds."""
CANARY_SHARE = 0.1
"""Of the time since the last check, for a reference too slow to check after every submission."""
DRIFTED = 3
"""The standard deviations beyond which it is timed again."""
CEILING_REPEATS = 5
FLOOR_SHARE = 0.75
"""A time below this share of the floor is not explained by a ceiling that was measured too low."""

CALLS_FOR_COSTS = 6
"""The profile and the energy are left out unless this many calls fit in what is left of the time limit."""
COST_AGREEMENT = 2
"""They stand only if their calls are within this factor of the timing."""
TOO_SLOW_FOR_ENERGY_MS = 2000
ENERGY_BURST_MS = 10
"""The calls that are queued between two looks at whether to stop."""
