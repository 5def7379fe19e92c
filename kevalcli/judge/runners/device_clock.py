"""The judge's own CUDA events around each call on a GPU.

A runner queues its calls behind a latch and is paused. The judge then writes one call's inputs, opens the latch, and
copies the outputs away before it writes the next. So a runner cannot batch or overlap calls, or work outside them.

A call that waits for the GPU cannot be queued like that. Its runner goes on running, and the time includes the host's.
"""

import statistics
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import torch

from kevalcli.core.sections import Clock
from kevalcli.device import driver
from kevalcli.device.cuda import Cuda
from kevalcli.device.latch import Copies, Copy, JudgesLatch, WindowTimes
from kevalcli.device.tuning import (
    DRAIN_GRACE_S,
    MOST_LATE,
    MOST_MOVES,
    MOST_QUEUED_CALLS,
    MOST_SWITCH_SPREADS,
    PAUSED_ROUND_FACTOR,
    PAUSED_ROUND_S,
    QUEUEING_MS,
    QUEUES_IN_TIME,
    SLOW_CALL_MS,
)
from kevalcli.ipc.messages import Ack, AttachLatch, Drain, Locate, Located, Queue, QueueEmpty, Ran
from kevalcli.judge.runners.exchange import Delivery, Exchange, InputLayout, Round, RoundInputs, Window, check_count
from kevalcli.judge.runners.lent_outputs import LentOutputs


class DeviceClock:
    most_calls = MOST_QUEUED_CALLS

    def __init__(self, exchange: Exchange, device: Cuda, cold: bool) -> None:
        """Call it before the runner has seen a submission, which could inflate the time of an empty call."""
        self._exchange, self._device, self._runner = exchange, device, exchange.runner
        self._latch = JudgesLatch(device, cold)
        self._thread = ThreadPoolExecutor(1, "keval-latch")
        self._outputs: LentOutputs | None = None
        self._next = 1
        self.holds_streams = False
        """Whether every stream is made to wait for the latch, and not only the default one."""
        self.restart()
        seen_ms = device.empty_windows_ms[cold]
        count = device.tuning.empty_calls // min(len(seen_ms) + 1, device.tuning.pooled_runners)
        try:
            self._runner.ask(AttachLatch(), Ack, [self._latch.pages.fd])
            self._runner.ask(QueueEmpty(self._next, count), Ack)
            gaps, _ = self._let_through([Copies()] * count, expected_ms=0)
        except BaseException:
            self.close()
            raise
        seen_ms.append(statistics.median(gap.call_ms for gap in gaps))
        self.empty_ms = min(
            statistics.median(seen_ms), min(seen_ms) + MOST_SWITCH_SPREADS * device.tuning.switch_spread_ms
        )

    @property
    def name(self) -> Clock:
        return Clock.DEVICE if self._late < MOST_LATE else Clock.DEVICE_AND_HOST

    def restart(self, call_ms: float = 0, host_ms: float = 0) -> None:
        """Forget how the model behaved. The figures are its latest calls', and choose among ways that are all safe."""
        self._forget_outputs()
        self._call_ms, self._moves = call_ms, 0
        is_late = host_ms > QUEUES_IN_TIME * self._device.head_start_ms or call_ms > SLOW_CALL_MS
        self._late = MOST_LATE if is_late else 0

    def wants_to_locate(self, room: int) -> bool:
        if self._outputs and self._outputs.room != room:
            self._forget_outputs()
        negligible = self._call_ms > SLOW_CALL_MS and room < self._device.tuning.negligible_bytes_per_ms * self._call_ms
        return self._outputs is None and self._moves < MOST_MOVES and not negligible

    def locate(self, round_inputs: RoundInputs, room: int, tight: bool, **options: Any) -> None:
        layout, _ = self._exchange.hand_over(round_inputs, room, tight)
        self._exchange.device.memory.trim_before_call(tight)
        located = self._runner.ask(Locate(layout, **options), Located)
        if located.leaves:
            self._outputs = LentOutputs(self._runner, located, self._exchange.at_least(0), room)
        else:
            self._moves = MOST_MOVES

    def run(self, round_inputs: RoundInputs, room: int, tight: bool, **options: Any) -> Round | None:
        """None if the round is void, and has to be taken again on other inputs. That happens a few times at most."""
        exchange, runner = self._exchange, self._runner
        calls = [exchange.lay_out(random_seed, inputs) for random_seed, inputs in round_inputs]
        start = max(layout.size for layout in calls)
        exchange.device.memory.trim_before_call(tight)
        shared = exchange.at_least(start + room)
        if self._outputs and self._outputs.shared is not shared:
            self._moves = MOST_MOVES  # the inputs' sizes vary
            self._forget_outputs()
        kept = [torch.empty(room, dtype=torch.uint8, device=self._device.torch_device) for _ in calls]
        steps = [
            Copies(self._inputs(layout), self._taking(own, start)) for layout, own in zip(calls, kept, strict=True)
        ]
        self._device.synchronize()
        began = time.perf_counter()
        layouts = [layout.with_outputs(start, room) for layout in calls]
        latched = self.name is Clock.DEVICE
        hold = self.holds_streams or not latched or options["own_inputs"]
        runner.ask(Queue(layouts, self._next, hold=hold, located=self._outputs is not None, **options), Ack)
        queued = latched and runner.answers_within((QUEUEING_MS[0] + len(calls) * QUEUEING_MS[1]) / 1e3)
        ran = runner.wait(Ran) if queued else None
        gaps, ran = self._let_through(steps, len(calls) * self._call_ms, ran, answered=queued)
        waiting_ms = (time.perf_counter() - began) * 1e3
        assert ran is not None
        check_count(ran, len(calls))
        if latched:
            self._late = 0 if queued and gaps else self._late + 1
        if ran.moved and self._outputs:
            self._moves += 1
            self._forget_outputs()
            return None
        if not gaps or (latched and not queued):
            return None
        leaves = [self._outputs.leaves] * len(calls) if self._outputs else ran.outputs
        moved_bytes = sum(source.numel() for _, source in (*steps[0].inputs, *steps[0].outputs))
        windows = [Window(*gap, moved_bytes) for gap in gaps]
        return Round(ran, [Delivery(*one, own=True) for one in zip(leaves, kept, strict=True)], waiting_ms, windows)

    def close(self) -> None:
        self._thread.shutdown()
        if self._device.healthy():
            self._forget_outputs()
            self._latch.close()

    def _forget_outputs(self) -> None:
        outputs, self._outputs = self._outputs, None
        if outputs:
            outputs.close()

    def _inputs(self, layout: InputLayout) -> list[Copy]:
        shared = self._exchange.at_least(0)
        return [
            (shared.view(offset, size), driver.bytes_at(source.data_ptr(), size))
            for offset, source, size in layout.copies
            if size
        ]

    def _taking(self, kept: torch.Tensor, start: int) -> list[Copy]:
        if self._outputs:
            return self._outputs.copies_into(kept.zero_())
        return [(kept, self._exchange.at_least(0).view(start, kept.numel()))]

    def _let_through(
        self, steps: list[Copies], expected_ms: float, ran: Ran | None = None, answered: bool = True
    ) -> tuple[list[WindowTimes], Ran | None]:
        """A runner that has `answered` is paused meanwhile. There are no gaps if it turns out to be needed."""
        runner, first, needed = self._runner, self._next, False
        self._next += len(steps)
        if answered:
            runner.pause()
        timed = self._thread.submit(self._latch.time, first, steps, answered)
        try:
            if answered:
                patience_s = PAUSED_ROUND_S + PAUSED_ROUND_FACTOR * expected_ms / 1e3
                needed = bool(wait([timed], patience_s).not_done)  # as for a host function
                runner.resume()
            else:
                ran = runner.wait(Ran)
            runner.ask(Drain(), Ack)
            wait([timed], DRAIN_GRACE_S)
        finally:
            self._release(timed)
        return [] if needed and ran else timed.result(), ran

    def _release(self, timed: Future[list[WindowTimes]]) -> None:
        """A stream that waits for a counter would wait for ever, and a live runner can set the counter back."""
        deadline = time.monotonic() + DRAIN_GRACE_S
        while not timed.done():
            if time.monotonic() > deadline:
                self._runner.close()
            self._latch.release(self._next - 1)
            wait([timed], 0.005)
