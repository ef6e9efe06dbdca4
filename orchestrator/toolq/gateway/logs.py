"""The gateway's log: JSON lines that say what happened, and never what a request held."""

import logging
import sys
import time
import traceback
from collections.abc import Mapping
from typing import Any

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.typing import EventDict

log = structlog.get_logger()

_FREE_TEXT = ("arguments", "error", "message", "summary", "data")
_PROBES = ("/healthz", "/readyz", "/metrics")


def configure(level: str) -> None:
    number = logging.getLevelNamesMapping()[level.upper()]
    shared: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exception,
        structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        processors=shared,
        wrapper_class=structlog.make_filtering_bound_logger(number),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        formatter(
            processors=[structlog.stdlib.add_logger_name, formatter.remove_processors_meta, *shared]
        )
    )
    # Below a warning, libraries quote the messages that they carry.
    logging.basicConfig(level=max(number, logging.WARNING), handlers=[handler], force=True)


def log_audit_event(event: Mapping[str, Any]) -> None:
    fields = {name: value for name, value in event.items() if name not in _FREE_TEXT}
    log.info(fields.pop("kind"), **fields)


def _describe_exception(_: Any, __: str, event: EventDict) -> EventDict:
    """Its type and where it was raised. Its text may quote a request."""
    if exc_info := event.pop("exc_info", None):
        kind, _error, frames = exc_info
        event["exception"] = "".join(traceback.format_tb(frames)) + kind.__qualname__
    return event


class AccessLog:
    """A line for each request, which names the route and not the URL."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start" and (
                message["status"] != 200 or scope["path"] not in _PROBES
            ):
                log.info(
                    "request",
                    method=scope["method"],
                    route=getattr(scope.get("route"), "path", None),
                    status=message["status"],
                    duration_ms=round((time.perf_counter() - began) * 1000, 1),
                )
            await send(message)

        await self._app(scope, receive, send_and_log)
