"""What a delivery needs of the place where its tool runs."""

from collections.abc import Callable
from typing import Protocol

from toolq_worker.execution.messages import Order, Outcome, Prepared, Progress


class RunnerDied(Exception):
    """The tool's process ended, or never came up."""


class Listener(Protocol):
    def hear(self, message: Prepared | Progress) -> None: ...


class Runner(Protocol):
    """Holds one call at a time. Every method is for the executor's loop."""

    async def follow(self, order: Order, listener: Listener) -> Outcome | None: ...

    async def kill(self, on_late: Callable[[Outcome], None]) -> Outcome | None:
        """Stops the tool and its subprocesses. Returns its outcome, if it had just finished.

        `on_late` gets the outcome of a tool that goes on regardless.
        """

    def release(self) -> None: ...
