import asyncio
import os
import time
from pathlib import Path

from toolq import Toolbox

tools = Toolbox("bench")


@tools.tool()
async def noop(value: int = 0) -> int:
    """Do nothing."""
    return value


@tools.tool()
def noop_sync(value: int = 0) -> int:
    """Do nothing."""
    return value


@tools.tool(effect="read")
async def nap(seconds: float, after: float = 0) -> float:
    """Wait."""
    await asyncio.sleep(seconds)
    return seconds


@tools.tool(effect="read")
def nap_sync(seconds: float) -> None:
    """Wait."""
    time.sleep(seconds)


@tools.tool(timeout_ms=200, breaker=None)
async def overstay(started: str) -> None:
    """Outlast the timeout."""
    Path(started).write_text(f"{time.monotonic()} 0")
    try:
        await asyncio.sleep(60)
    finally:
        Path(f"{started}.stopped").touch()


@tools.tool(timeout_ms=200, breaker=None)
def overstay_sync(started: str) -> None:
    """Outlast the timeout."""
    Path(started).write_text(f"{time.monotonic()} {os.getpid()}")
    time.sleep(60)
