"""Tools that leave their marks in a ledger file, so that a test can count what really ran."""

import asyncio
import os
import time
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from toolq import Context, Image, Toolbox

PICTURE = b"\x89PNG\r\n\x1a\n" + b"\xfb\xff\xfe" * 4

# Names a file, and is validated into what the file says, which can change after an approval.
Balance = Annotated[str, AfterValidator(lambda path: Path(path).read_text())]

tools = Toolbox("shop")


def mark(ledger, line):
    with Path(ledger).open("a") as file:
        print(line, file=file)


@tools.tool(effect="read", group="orders")
async def find_order(order_id: str) -> dict:
    """Look up an order by its number."""
    return {"id": order_id, "total": 42}


@tools.tool(effect="idempotent")
async def echo(text: str) -> str:
    """Say it back."""
    return text


@tools.tool(effect="read")
async def whoami(ctx: Context) -> dict:
    """Say who is calling."""
    caller = ctx.caller
    return {
        "id": caller.id,
        "tenant": caller.tenant,
        "data": dict(caller.data),
        "secret_lengths": {name: len(secret) for name, secret in caller.secrets.items()},
    }


@tools.tool(needs_confirm=True, required_permission="orders:refund")
async def refund(ctx: Context, ledger: str, amount: int, note: str = "") -> str:
    """Refund an order."""
    mark(ledger, amount)
    return f"Refunded {amount} with a key of {len(ctx.caller.secrets.get('key', ''))} characters"


@tools.tool(needs_confirm=True)
async def pay_balance(ledger: str, balance: Balance) -> str:
    """Pay whatever is owed now."""
    mark(ledger, balance)
    return f"Paid {balance}"


@tools.tool(required_permission="admin")
async def close_shop() -> str:
    """Close the shop."""
    return "Closed"


@tools.tool()
async def hold(ctx: Context, ledger: str, until: str) -> str:
    """Write once a file exists."""
    mark(ledger, "started")
    ctx.progress("Holding")
    while not Path(until).exists():
        await asyncio.sleep(0.01)
    mark(ledger, "wrote")
    return "Released"


@tools.tool(timeout_ms=500)
def block(ledger: str) -> str:
    """Block for too long, and then write."""
    mark(ledger, os.getpid())
    time.sleep(60)
    mark(ledger, "wrote")
    return "Done"


@tools.tool(effect="read")
async def count(ctx: Context) -> str:
    """Report progress."""
    ctx.progress("Starting")
    ctx.progress("Halfway", 0.5)
    ctx.progress("Going back", 0.25)
    ctx.progress("Done", 1)
    return "Counted"


@tools.tool(breaker=None)
async def crash() -> str:
    """Raise."""
    raise RuntimeError("the database password is hunter2")


@tools.tool(effect="read")
async def export() -> str:
    """Return 2 MB."""
    return "row\n" * 500_000


@tools.tool(effect="read")
async def chart() -> Image:
    """Draw a picture."""
    return Image(PICTURE)
