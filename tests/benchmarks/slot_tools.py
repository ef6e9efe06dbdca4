"""The toolbox of the scaling and sizing benchmarks."""

import asyncio
import time

from toolq import Toolbox

tools = Toolbox("bench")


@tools.tool(effect="read")
async def wait_async(seconds: float) -> None:
    """Hold a slot, and no core."""
    await asyncio.sleep(seconds)


@tools.tool(effect="read")
def wait_sync(seconds: float) -> None:
    """Hold a process, and no core."""
    time.sleep(seconds)


@tools.tool(effect="read")
async def look_up(query: str, size: int) -> str:
    """Return that many bytes."""
    return "x" * size
