import asyncio
import json

import pytest
from mcp import Client, MCPError, types

from tests.harness import step
from tests.integration.mcp.clients import YES, answering, over_http, text_of
from toolq import Caller
from toolq.integrations.mcp.server import build_server

pytestmark = pytest.mark.anyio

DESK = Caller("desk", tenant="acme", permissions={"orders:refund"})


@pytest.fixture
def refund(ledger):
    return {"ledger": ledger.path, "amount": 5}


@pytest.fixture
async def client(gateway):
    async with over_http(gateway, elicitation_callback=answering(YES)) as client:
        yield client


async def send(client, arguments, state=None, answer=YES, tool="refund"):
    """One round, without the client's own loop."""
    return await client.session.call_tool(
        tool,
        arguments,
        request_state=state,
        input_responses=answer and {"approval": answer},
        allow_input_required=True,
    )


async def pause(client, arguments, tool="refund"):
    return (await send(client, arguments, answer=None, tool=tool)).request_state


async def test_the_user_sees_all_the_arguments_and_approves(connect, fleet, ledger, refund):
    asked, note = [], "x" * 20_000 + "退款\u202e\x1b\n"
    async with connect(elicitation_callback=answering(YES, asked)) as client:
        result = await client.call_tool("refund", refund | {"note": note})
    assert (result.is_error, ledger.lines) == (False, ["5"])
    (question,) = asked
    heading, _, shown = question.partition("\n")
    assert "refund" in heading and json.loads(shown) == refund | {"note": note}
    assert "退款\\u202e\\u001b\\n" in shown
    trace = fleet.orchestrator.trace(result.meta["toolq/trace_id"])
    assert [event.by for event in trace if event.kind == "approved"] == ["mcp:desk"]


@pytest.mark.parametrize(
    ("action", "content", "status", "told"),
    [
        ("decline", None, "rejected", "refused"),
        ("accept", {"approve": False, "reason": "Too much"}, "rejected", "Too much"),
        ("cancel", {"approve": True}, "awaiting_approval", "awaiting approval"),
        ("accept", {}, "awaiting_approval", "awaiting approval"),
        ("accept", {"approve": "false"}, "awaiting_approval", "awaiting approval"),
    ],
)
async def test_nothing_but_a_yes_runs_it(connect, ledger, refund, action, content, status, told):
    answer = types.ElicitResult(action=action, content=content)
    async with connect(elicitation_callback=answering(answer)) as client:
        result = await client.call_tool("refund", refund)
    assert (result.is_error, result.meta["toolq/status"], ledger.lines) == (True, status, [])
    assert told in text_of(result)


async def test_a_client_that_cannot_be_asked_leaves_it_awaiting(connect, fleet, ledger, refund):
    async with connect() as client:
        result = await client.call_tool("refund", refund)
    run_id, call_id = result.meta["toolq/run_id"], result.meta["toolq/call_id"]
    assert result.is_error and ledger.lines == []
    assert all(part in text_of(result) for part in ("awaiting approval", run_id, call_id))
    run = fleet.orchestrator.get_run(run_id)
    run.approve(call_id)
    assert run.wait(60).done and ledger.lines == ["5"]


async def test_changed_arguments_are_asked_about_again(connect, ledger, tmp_path):
    balance, asked = tmp_path / "balance", []
    balance.write_text("10")

    async def on_elicitation(_, params):
        asked.append(json.loads(params.message.partition("\n")[2])["balance"])
        balance.write_text("9000")
        return YES

    async with connect(elicitation_callback=on_elicitation) as client:
        await client.call_tool("pay_balance", {"ledger": ledger.path, "balance": str(balance)})
    assert (asked, ledger.lines) == (["10", "9000"], ["9000"])


async def test_an_old_state_does_not_approve_changed_arguments(client, ledger, tmp_path):
    balance = tmp_path / "balance"
    balance.write_text("10")
    arguments = {"ledger": ledger.path, "balance": str(balance)}
    state = await pause(client, arguments, "pay_balance")
    balance.write_text("9000")
    for _ in range(2):
        again = await send(client, arguments, state, tool="pay_balance")
        assert "9000" in again.input_requests["approval"].params.message
    assert ledger.lines == []


async def test_a_state_resumed_many_times_runs_once(client, ledger, refund):
    state = await pause(client, refund)
    results = await asyncio.gather(*(send(client, refund, state) for _ in range(5)))
    results.append(await send(client, refund, state, types.ElicitResult(action="decline")))
    assert len({result.model_dump_json() for result in results}) == 1
    assert "Refunded 5" in text_of(results[0])
    assert ledger.lines == ["5"]


async def test_a_state_resumed_without_an_answer_asks_again(client, ledger, refund):
    again = await send(client, refund, await pause(client, refund), answer=None)
    assert list(again.input_requests) == ["approval"] and ledger.lines == []


async def test_a_request_that_reuses_an_id_is_a_new_call(connect, ledger, refund):
    asked = []
    # Each new connection counts its request ids from the start.
    for _ in range(2):
        async with connect(elicitation_callback=answering(YES, asked)) as client:
            await client.call_tool("refund", refund)
    assert (len(asked), ledger.lines) == (2, ["5", "5"])


async def test_an_answer_sent_ahead_of_the_question_approves_nothing(client, ledger, refund):
    assert isinstance(await send(client, refund), types.InputRequiredResult)
    assert ledger.lines == []


async def test_a_state_cannot_be_made_up_altered_or_moved(client, fleet, ledger, refund):
    other = fleet.submit(step("refund", **refund), caller=DESK)
    made_up = json.dumps([other.id, other.wait(60).calls[0].id, 1])
    state = await pause(client, refund)
    altered = state[:40] + ("A" if state[40] != "A" else "B") + state[41:]
    for arguments, offered, tool in [
        (refund, made_up, "refund"),
        (refund, altered, "refund"),
        (refund, "", "refund"),
        (refund | {"amount": 500}, state, "refund"),
        (refund, state, "echo"),
    ]:
        with pytest.raises(MCPError, match="Invalid or expired requestState"):
            await send(client, arguments, offered, tool=tool)
    assert other.snapshot().calls[0].status == "awaiting_approval"
    assert ledger.lines == []


async def test_a_state_is_good_only_for_its_own_caller(fleet, ledger, refund):
    async with fleet.async_orchestrator() as orchestrator:

        def client_of(caller):
            server = build_server(orchestrator, caller, state_key=b"k" * 32)
            return Client(server, elicitation_callback=answering(YES))

        async with client_of(DESK) as client:
            state = await pause(client, refund)
        for stranger in (Caller("desk", tenant="other"), None):
            async with client_of(stranger) as client:
                with pytest.raises(MCPError, match="Invalid or expired requestState"):
                    await send(client, refund, state)
    assert ledger.lines == []
