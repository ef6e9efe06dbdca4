import asyncio
import signal
import threading

import pytest

from tests.harness import eventually
from tests.integration.frameworks.chats import CLERK, last_run
from toolq import UsageError
from toolq.integrations.bridge import Bridge
from toolq.integrations.turns import Call, Turn


def turn_of(name, order):
    return Turn(order.id, [Call("call_0", name, {"order_id": order.id})], CLERK)


def test_a_call_cancelled_while_it_is_being_submitted_does_not_run_on(shop, order):
    async def cancel_at_once():
        async with shop.async_orchestrator() as orchestrator:
            running = asyncio.create_task(Bridge(orchestrator).arun(turn_of("ship", order)))
            await asyncio.sleep(0)
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running

    asyncio.run(cancel_at_once())
    (call,) = last_run(shop).snapshot().calls
    assert (call.arguments, call.status) == ({"order_id": order.id}, "cancelled")


def test_ctrl_c_stops_the_tool(shop, order):
    waiting = threading.get_ident()

    def press_ctrl_c():
        eventually(order.file(".started").exists)
        signal.pthread_kill(waiting, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        threading.Thread(target=press_ctrl_c).start()
        with pytest.raises(KeyboardInterrupt):
            Bridge(shop.orchestrator).run(turn_of("ship", order))
    finally:
        signal.signal(signal.SIGUSR1, before)
    order.let_shipping_finish()
    assert order.writes == []


def test_a_url_is_not_an_orchestrator():
    with pytest.raises(UsageError, match="AsyncOrchestrator, not a str"):
        Bridge("redis://127.0.0.1")
