"""The toolbox that the command line is tested on."""

import asyncio
import subprocess
from pathlib import Path

from toolq import Context, Toolbox, ToolError, TransientError

tools = Toolbox("desk")


@tools.tool(effect="read")
async def echo(text: str) -> str:
    """Say it back."""
    return text


@tools.tool(effect="read", cache_ttl_s=60, required_permission="secrets:read")
async def whoami(ctx: Context) -> str:
    """Name the caller."""
    return f"{ctx.caller.tenant}/{ctx.caller.id}"


@tools.tool(effect="read")
async def flaky(ctx: Context) -> str:
    """Fail once."""
    if ctx.attempt == 1:
        raise TransientError
    return "steady"


@tools.tool(effect="read")
async def refuse(why: str) -> str:
    """Refuse \x1b[2J [bold]politely[/bold]."""
    raise ToolError(why)


@tools.tool(effect="read")
async def linger(ctx: Context) -> str:
    """Report progress, and never end."""
    ctx.progress("lingering", 0.5)
    await asyncio.Event().wait()


@tools.tool(needs_confirm=True)
async def pay(ledger: str, cents: int, memo: str = "none") -> str:
    """Write a payment down."""
    with Path(ledger).open("a") as file:
        file.write(f"{cents}\n")
    return f"paid {cents}"


@tools.tool(needs_confirm=True, dedupe_on=["order"])
async def ship(order: str) -> str:
    """Ship an order, once."""
    return f"shipped {order}"


@tools.tool()
def block(marker: str) -> None:
    """Hold a process, with a child of its own."""
    with subprocess.Popen(["sleep", "600"]):
        Path(marker).touch()
