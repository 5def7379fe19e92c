"""The runner: holds one model, and does what its owner asks."""

import faulthandler
import pickle
import select
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from kevalcli.build import standin
from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest
from kevalcli.device import driver, lending
from kevalcli.device.opening import open_device
from kevalcli.ipc import messages as m
from kevalcli.ipc.convention import Convention
from kevalcli.ipc.wire import Channel
from kevalcli.program import models
from kevalcli.program.calling import Program, matching_parameters
from kevalcli.program.loading import import_problem
from kevalcli.runner import autotuning, failures, triton_cache
from kevalcli.runner.buffer import ExchangeBuffer
from kevalcli.runner.calls import Caller
from kevalcli.runner.dry_run import dry_run
from kevalcli.runner.importing import import_model, refresh_borrowed
from kevalcli.runner.latched import LatchedCaller
from kevalcli.runner.profiling import profile, profile_once
from kevalcli.sandbox import landlock, renames

standin.preload()


class Handler:
    def __init__(self, commands: Channel, builds: Channel) -> None:
        self._commands, self._builds = commands, builds
        self._building = threading.Lock()
        self._scratch = Path(tempfile.gettempdir())
        self._model: Any = None
        self._made: Program | None = None
        self._armed: Callable[[], m.Ran] | None = None
        self._opened = False
        self.filename = ""

    def obey(self, command: m.RunnerCommand) -> m.Reply | None:
        """None where it has answered already."""
        match command:
            case m.StartDriver():
                torch.cuda.init()
            case m.Open():
                self._device, self._cold = open_device(command.gpu), command.cold
                self._opened = True
                self._buffer = ExchangeBuffer(self._device)
                self._caller = Caller(self._device, self._buffer, command.cold)
                if command.gpu and command.timed:
                    lending.make_lendable()
            case m.Load():
                self._load, self._sizes, self.filename = command, command.sizes, command.filename
                standin.install(self._build, self._scratch)
                triton_cache.unpack(command.triton_cache)
                self._factory = import_model(command)
            case m.DryRun():
                self.filename = command.load.filename
                standin.install_dry(self._build, self._scratch)
                dry_run(command, self._commands.send)
            case m.PackTritonCache():
                return m.TritonCache(triton_cache.pack())
            case m.Attach():
                self._buffer.attach(self._commands.received_fds.pop(), command.size)
            case m.Construct():
                return self._construct(command)
            case m.Calls():
                return self._caller.run(self._program_for(command.convention), command)
            case m.Arm():
                self._armed = self._caller.arm(self._program_for(command.convention), command)
            case m.Go():
                assert self._armed
                return self._armed()
            case m.AttachLatch():
                self._latched = LatchedCaller(self._device, self._buffer, self._commands.received_fds.pop())
            case m.QueueEmpty():
                self._latched.queue_empty(command)
            case m.Locate():
                return self._latched.locate(self._program_for(command.convention), command)
            case m.Lend():
                with self._latched.lending(command) as fds:
                    self._commands.send(m.Ack(), fds)
                return None
            case m.Queue():
                program = self._program_for(command.convention)
                return self._latched.queue(program, command, ready=lambda: self._commands.send(m.Ack()))
            case m.Drain():
                self._device.synchronize()
            case m.KeepInputs():
                self._program_for(command.calls.convention)
                self._caller.take(command.calls)
            case m.Profile():
                take = profile_once if command.once else profile
                return take(self._device, lambda: self._caller.bare(self._program), self._cold)
            case m.StartProfiler():
                driver.bind("cuProfilerStart")()
            case m.Loop():
                return self._loop(command.burst)
            case m.Stop():  # the loop has failed, and said so
                return None
        return m.Ack()

    def _build(self, request: BuildRequest) -> tuple[BuildOutcome, bytes]:
        with self._building:
            self._builds.send(request)
            built: m.Built = self._builds.receive()
        return built.outcome, built.library

    def _construct(self, command: m.Construct) -> m.Constructed:
        weights, self._model = command.weights, None
        self._made, self._armed = None, None
        if weights.sizes != self._sizes:
            refresh_borrowed(self._load, weights.sizes)
            self._sizes = weights.sizes
            if self._load.source is None:
                self._factory = import_model(replace(self._load, sizes=weights.sizes))
        if command.arguments is None:
            problem = import_problem(self._load.problem, weights.sizes)
            arguments = models.init_arguments(problem, pickle.loads(command.axes), weights, self._device)
        else:
            arguments = pickle.loads(command.arguments)
        model = models.construct(self._factory, arguments, weights, self._device)
        self._model = model
        return m.Constructed(models.fingerprints(model, buffers=True), models.in_eval_mode(model))

    def _program_for(self, convention: Convention) -> Program:
        if self._made is None or self._made.convention != convention:
            model = torch.compile(self._model) if self._load.torch_compile else self._model
            self._made = Program(model, convention, matching_parameters(self._model, convention))
        return self._made

    @property
    def _program(self) -> Program:
        assert self._made
        return self._made

    def has_lost_its_context(self) -> bool:
        return self._opened and not self._device.healthy()

    def _loop(self, burst: int) -> m.Looped:
        call, calls = self._caller.bare(self._program).call, 0
        self._device.synchronize()
        self._commands.send(m.Ack())
        while not select.select([self._commands.socket], [], [], 0)[0]:
            for _ in range(burst):
                call()
            self._device.synchronize()
            calls += burst
        self._commands.receive()
        return m.Looped(calls)


def main(commands_fd: int, builds_fd: int, before_loading: Callable[[], None] = lambda: None) -> None:
    faulthandler.enable()
    sys.dont_write_bytecode = True
    triton_cache.identify_triton_by_version()
    autotuning.shorten()
    if landlock.abi() == 1:
        renames.copy_where_refused()
    commands = Channel(socket.socket(fileno=commands_fd), m.RunnerCommand, trusted=True)
    handler = Handler(commands, Channel(socket.socket(fileno=builds_fd), m.Built, trusted=True))
    while True:
        try:
            command = commands.receive()
        except EOFError:
            return
        if isinstance(command, m.Load):
            before_loading()
        try:
            reply = handler.obey(command)
        except BaseException as error:  # SystemExit too: it is not success
            reply = failures.describe(error, handler.filename, handler.has_lost_its_context())
        if reply is not None:
            commands.send(reply)
