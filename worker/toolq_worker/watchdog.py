"""Noticing that a tool keeps the tools' event loop, or the whole interpreter, to itself."""

import faulthandler
import math
import time
from collections.abc import Callable

import structlog

from toolq_worker.runners.loop import BLOCKED_S, ToolLoop

log = structlog.get_logger()

_LOOK_EVERY_S = 0.25


class Watchdog:
    def __init__(
        self,
        tools: ToolLoop,
        stuck_s: float,
        on_blocked: Callable[[bool], None],
        on_stuck: Callable[[], None],
    ) -> None:
        self._tools, self._stuck_s = tools, stuck_s
        self._on_blocked, self._on_stuck = on_blocked, on_stuck
        self._looked_at = math.inf
        self._unanswered_s = 0.0
        self._answered = True
        self._blocked = self._stuck = False

    @property
    def is_looking(self) -> bool:
        return time.monotonic() - self._looked_at < self._stuck_s

    async def look(self) -> float:
        """Returns how long to pause before doing it again."""
        self._looked_at = time.monotonic()
        # For C code that holds the interpreter lock, and so stops this loop too.
        faulthandler.dump_traceback_later(self._stuck_s + 1, exit=True)
        if not self._tools.started:
            return _LOOK_EVERY_S
        if self._answered:
            self._answered, self._unanswered_s = False, 0
            self._tools.loop.call_soon_threadsafe(self._answer)
        else:
            # Counted in looks: time in which the whole worker was frozen is no tool's fault.
            self._unanswered_s += _LOOK_EVERY_S
        self._judge()
        return _LOOK_EVERY_S

    def _answer(self) -> None:
        self._answered = True

    def _judge(self) -> None:
        blocked = self._unanswered_s >= BLOCKED_S
        if blocked != self._blocked:
            self._blocked = blocked
            self._on_blocked(blocked)
            if blocked:
                log.warning("event_loop_blocked", tool=self._tools.current_tool)
        if self._unanswered_s >= self._stuck_s and not self._stuck:
            self._stuck = True
            log.critical(
                "event_loop_stuck", tool=self._tools.current_tool, seconds=self._unanswered_s
            )
            self._on_stuck()
