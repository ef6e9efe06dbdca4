"""Warm, reused processes for the tools that may have to be killed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from toolq_worker.execution.messages import Order, Outcome, Prepared, Progress
from toolq_worker.runners.base import Listener, RunnerDied
from toolq_worker.runners.fork_server import ForkServer, kill_group
from toolq_worker.runners.frames import frame, take_frames

_READY_WITHIN_S = 60
_GONE_WITHIN_S = 0.25
_LIFESPAN_EXIT_S = 3


class ProcessRunner(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, idle: list["ProcessRunner"]) -> None:
        self._idle = idle
        self._buffer = bytearray()
        self._pid = 0
        self._listener: Listener | None = None
        self._reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._unread: Outcome | None = None
        self._usable = False
        self.gone = asyncio.Event()

    async def start(self) -> None:
        try:
            async with asyncio.timeout(_READY_WITHIN_S):
                problem = await self._reply
        except TimeoutError:
            problem = f"the lifespan took over {_READY_WITHIN_S} s"
        finally:
            if self._reply.cancelled():
                await self.kill(lambda _: None)
        if problem:
            raise RunnerDied(problem)
        self._usable = True

    async def follow(self, order: Order, listener: Listener) -> Outcome | None:
        if self.gone.is_set():
            raise RunnerDied
        self._listener, self._unread = listener, None
        self._reply = asyncio.get_running_loop().create_future()
        self._transport.write(frame(order))
        outcome: Outcome | None = await self._reply
        self._unread = None
        return outcome

    async def kill(self, on_late: Callable[[Outcome], None]) -> Outcome | None:
        self._usable = False
        if self._pid and not self.gone.is_set():
            kill_group(self._pid)
            # The socket's end shows that the process is dead, and brings all that it had sent.
            with suppress(TimeoutError):
                await asyncio.wait_for(self.gone.wait(), _GONE_WITHIN_S)
        self._transport.abort()
        return self._unread

    def release(self) -> None:
        self._listener = None
        if self._usable:
            self._usable = False
            self._idle.append(self)

    def take(self) -> "ProcessRunner":
        self._usable = True
        return self

    def dismiss(self) -> None:
        self._transport.write_eof()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        for message in take_frames(self._buffer):
            if isinstance(message, int):
                self._pid = message
            elif isinstance(message, Prepared | Progress):
                if self._listener:
                    self._listener.hear(message)
            else:
                self._unread = message if isinstance(message, Outcome) else None
                if not self._reply.done():
                    self._reply.set_result(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._usable = False
        self.gone.set()
        if self in self._idle:
            self._idle.remove(self)
        if not self._reply.done():
            self._reply.set_exception(RunnerDied("its process ended"))


class Processes:
    """Grows on demand. The slots, not this, bound how many are in use."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self._idle: list[ProcessRunner] = []

    async def acquire(self) -> ProcessRunner:
        if self._idle:
            return self._idle.pop().take()
        try:
            _, runner = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: ProcessRunner(self._idle), self._server.spawn()
            )
        except OSError as error:
            raise RunnerDied(str(error)) from error
        await runner.start()
        return runner

    async def close(self) -> None:
        """Lets each process leave its lifespan."""
        runners = list(self._idle)
        for runner in runners:
            runner.dismiss()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LIFESPAN_EXIT_S):
                for runner in runners:
                    await runner.gone.wait()
