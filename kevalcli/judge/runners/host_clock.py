"""The judge's wall clock around each call on the CPU.

The window opens before the first byte of a call's inputs is shared, and closes once its outputs are in the judge's own
memory. A runner holds one call's inputs at a time, so it cannot overlap or batch calls.
"""

import time
from typing import Any

import torch

from kevalcli.core.sections import Clock
from kevalcli.ipc.messages import MAX_CALLS, Ack, Arm, Go, Ran
from kevalcli.judge.runners.exchange import Delivery, Exchange, Round, RoundInputs, Window, check_count


class HostClock:
    name = Clock.HOST
    most_calls = MAX_CALLS

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def run(self, round_inputs: RoundInputs, room: int, tight: bool, **options: Any) -> Round:
        exchange, device, runner = self._exchange, self._exchange.device, self._exchange.runner
        answers, deliveries, windows = [], [], []
        for random_seed, inputs in round_inputs:
            layout = exchange.lay_out(random_seed, inputs)
            shared = exchange.at_least(layout.size + room)
            shared.view(layout.size, room).fill_(0xFF)
            kept = torch.zeros(room, dtype=torch.uint8, device="cpu")
            runner.ask(Arm(layout.with_outputs(layout.size, room), **options), Ack)

            opened = time.perf_counter()
            for offset, source, size in layout.copies:
                device.copy(shared.address + offset, source.data_ptr(), size)
            ran = runner.ask(Go(), Ran)
            device.copy(kept.data_ptr(), shared.address + layout.size, room)
            windows.append(Window((time.perf_counter() - opened) * 1e3))

            check_count(ran, 1)
            answers.append(ran)
            deliveries.append(Delivery(ran.outputs[0], kept, own=True))
        ran = Ran([a.outputs[0] for a in answers], [a.times_ms[0] for a in answers], [a.host_ms[0] for a in answers])
        return Round(ran, deliveries, sum(window.ms for window in windows), windows)
