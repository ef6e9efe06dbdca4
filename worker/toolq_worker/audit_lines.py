"""Logging the audit events that this worker writes, in batches and off any call's path."""

import asyncio
from typing import Any

import structlog

log = structlog.get_logger()

_GATHER_S = 0.05


class AuditLines:
    def __init__(self) -> None:
        self._unwritten: list[dict[str, Any]] = []

    def add(self, event: dict[str, Any]) -> None:
        if not self._unwritten:
            asyncio.get_running_loop().call_later(_GATHER_S, self.write)
        self._unwritten.append(event)

    def write(self) -> None:
        events, self._unwritten = self._unwritten, []
        for event in events:
            log.info(event.pop("kind"), **event)
