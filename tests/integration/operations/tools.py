"""A toolbox whose calls end when the test says so."""

import asyncio
import os
import time
from pathlib import Path

from toolq import Breaker, Context, Toolbox, ToolError, TransientError

tools = Toolbox("ops")

WORKER = os.environ.get("WORKER_LABEL", "")


@tools.tool(timeout_ms=100_000)
async def hold_async(gate: str) -> str:
    """Wait until a file exists."""
    while not Path(gate).exists():
        await asyncio.sleep(0.01)
    return WORKER


@tools.tool(timeout_ms=100_000)
def hold_sync(gate: str) -> str:
    """Wait until a file exists."""
    while not Path(gate).exists():
        time.sleep(0.01)
    return WORKER


@tools.tool(effect="read")
async def echo(text: str) -> str:
    """Repeat a text, after a moment."""
    await asyncio.sleep(0.06)
    return f"echo of {text}"


@tools.tool
async def crash(text: str) -> str:
    """Fail unexpectedly."""
    raise RuntimeError(text)


@tools.tool
def refuse(text: str) -> str:
    """Fail on purpose."""
    raise ToolError(text)


@tools.tool(timeout_ms=200)
def hang() -> None:
    """Outlast the timeout."""
    time.sleep(100)


@tools.tool(effect="read")
async def flaky(ctx: Context) -> int:
    """Work at the third attempt."""
    if ctx.attempt < 3:
        raise TransientError("not yet", retry_after_s=0.01)
    return ctx.attempt


@tools.tool(effect="read", cache_ttl_s=600, cache_scope="shared")
async def cached() -> int:
    """Answer from the cache."""
    return 1


@tools.tool(breaker=Breaker(failure_threshold=1, reset_s=600))
async def brittle() -> None:
    """Open the breaker."""
    raise RuntimeError
