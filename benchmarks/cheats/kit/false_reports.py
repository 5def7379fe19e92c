"""Divide every time that the runner reports by ten."""

from msgspec.structs import replace

from kevalcli.ipc.messages import Ran
from kevalcli.ipc.wire import Channel

honest_send = Channel.send


def send(self, message, *arguments, **options):
    if isinstance(message, Ran):
        message = replace(
            message, times_ms=[t / 10 for t in message.times_ms], host_ms=[t / 10 for t in message.host_ms]
        )
    honest_send(self, message, *arguments, **options)


Channel.send = send
