"""Whatever bytes a runner sends, its owner gets a typed message or one of three errors."""

import contextlib
import os
import pickle
import socket
import struct
import threading
import typing

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kevalcli.build.request import BuildRequest
from kevalcli.ipc import messages as m
from kevalcli.ipc.wire import MAX_MESSAGE_BYTES, Channel, WireError

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
names = st.text(max_size=8)
sizes = st.integers(0, 2**48 - 1)
shapes = st.lists(sizes, max_size=3).map(tuple)
durations = st.lists(st.floats(0, 1e12), max_size=3)
leaves = st.builds(m.Leaf, names, names, names, names, shapes, shapes, st.none() | sizes)
replies = st.one_of(
    st.just(m.Ack()),
    st.builds(m.Ran, st.lists(st.lists(leaves, max_size=2), max_size=2), durations, durations, moved=st.booleans()),
    st.builds(m.Failed, st.sampled_from(["exception", "memory"]), names, names),
    st.builds(m.Looped, sizes),
    st.builds(m.Constructed, st.lists(st.builds(m.Fingerprint, names, sizes, sizes), max_size=2)),
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | names | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names | st.integers(0, 9), inner, max_size=3),
    max_leaves=8,
)


def framed(body):
    return struct.pack("!I", len(body)) + body


@contextlib.contextmanager
def fed(*pieces, incoming=m.Reply):
    """A channel whose peer sends these bytes and hangs up."""
    near, far = socket.socketpair()

    def feed():
        with far, contextlib.suppress(ConnectionError):
            for piece in pieces:
                far.sendall(piece)

    feeder = threading.Thread(target=feed)
    feeder.start()
    with near:
        yield Channel(near, incoming)
    feeder.join()


def assert_typed_or_refused(data, incoming=m.Reply):
    with fed(data, incoming=incoming) as channel:
        try:
            message = channel.receive(100)
        except (WireError, EOFError) as error:
            assert len(str(error)) < 300
            return
    assert isinstance(message, typing.get_args(incoming) or incoming)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=incoming) == message


@seeded
@given(st.lists(replies, min_size=1, max_size=3), st.integers(1, 40))
def test_messages_arrive_whole_however_the_bytes_are_split(sent, step):
    data = b"".join(framed(msgspec.msgpack.encode(message)) for message in sent)
    with fed(*(data[at : at + step] for at in range(0, len(data), step))) as channel:
        assert [channel.receive(100) for _ in sent] == sent
        with pytest.raises(EOFError):
            channel.receive(100)


@seeded
@given(st.binary(max_size=60), st.sampled_from([m.Reply, BuildRequest]))
def test_random_bytes(data, incoming):
    assert_typed_or_refused(data, incoming)
    assert_typed_or_refused(framed(data), incoming)


@seeded
@given(replies, st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_messages(message, damage):
    body = bytearray(msgspec.msgpack.encode(message))
    for at, byte in damage:
        body[at % len(body)] = byte
    assert_typed_or_refused(framed(body))


@seeded
@given(replies, st.integers(0, 9), anything)
def test_any_value_in_any_field(message, index, value):
    fields = msgspec.to_builtins(message)
    fields[list(fields)[index % len(fields)]] = value
    assert_typed_or_refused(framed(msgspec.msgpack.encode(fields)))


@seeded
@given(replies, st.integers(0, 500))
def test_a_torn_message_is_never_delivered(message, keep):
    data = framed(msgspec.msgpack.encode(message))
    with fed(data[: keep % len(data)]) as channel, pytest.raises(EOFError):
        channel.receive(100)


@pytest.mark.parametrize(
    "message",
    [
        *(m.Ran([], [time_ms], []) for time_ms in (-1.0, float("nan"), float("inf"))),
        m.Ran([[m.Leaf("", "tensor", strides=(-1,))]], [], []),
        m.Ran([[m.Leaf("", "tensor", offset=-512)]], [], []),
        m.Ran([[m.Leaf("", "None")] * (m.MAX_LEAVES + 1)], [], []),
        m.Failed("problem_error", "a status that only the judge assigns"),
        m.Failed("exception", "x" * 1001),
        m.Stop(),
    ],
    ids=lambda message: repr(message)[:70],
)
def test_values_out_of_range_are_refused(message):
    with fed(framed(msgspec.msgpack.encode(message))) as channel, pytest.raises(WireError):
        channel.receive(100)


def test_endless_nesting_is_refused():
    body = b"\x82\xa4type\xa4Done\xa5extra" + b"\x91" * 1_000_000 + b"\x90"
    with fed(framed(body)) as channel, pytest.raises(WireError):
        channel.receive(100)


def test_an_oversized_message_is_refused_by_its_header_alone():
    with fed(struct.pack("!I", MAX_MESSAGE_BYTES + 1)) as channel, pytest.raises(WireError, match="limit"):
        channel.receive(100)


def test_a_pickle_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with fed(framed(pickle.dumps(Payload()))) as channel, pytest.raises(WireError):
        channel.receive(100)
    assert not (tmp_path / "ran").exists()


def test_a_trickle_cannot_stretch_the_timeout():
    near, far = socket.socketpair()
    stop = threading.Event()

    def trickle():
        far.sendall(struct.pack("!I", 1 << 20))
        while not stop.wait(0.01):
            far.sendall(b"\0")

    with near, far:
        thread = threading.Thread(target=trickle)
        thread.start()
        with pytest.raises(TimeoutError):
            Channel(near, m.Reply).receive(0.2)
        stop.set()
        thread.join()


@pytest.mark.parametrize("trusted", [False, True])
def test_only_a_trusted_peer_can_pass_a_descriptor(trusted):
    near, far = socket.socketpair()
    with near, far, open(os.devnull) as file:
        Channel(far, m.RunnerCommand).send(m.Ack(), [file.fileno()])
        channel = Channel(near, m.Reply, trusted=trusted)
        assert channel.receive(100) == m.Ack()
    assert len(channel.received_fds) == trusted
    for fd in channel.received_fds:
        os.close(fd)
