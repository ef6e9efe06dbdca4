import asyncio
import json

import pytest

from tests.harness import eventually
from toolq import Orchestrator


def tagged(tool, **arguments):
    return f"<tool_call>{json.dumps({'name': tool, 'arguments': arguments})}</tool_call>\n"


def chunk(index=None, tool=None, finish=None, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    calls = [{"index": index, "id": f"call_{index}", "type": "function", "function": function}]
    delta = {"role": "assistant", "tool_calls": calls} if tool else {}
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def test_reads_start_while_the_model_writes_and_writes_wait_for_its_end(fleet, ledger):
    def model():
        yield tagged("write", ledger=ledger, entry="write")
        yield tagged("read", ledger=ledger, entry="early")
        yield tagged("read", ledger=ledger, entry="{step_1.result} too")
        yield tagged("read", ledger=ledger, entry="after {step_0.result}")
        eventually(lambda: ledger.entries == ["early", "early too"])
        yield "That is all."

    result = fleet.orchestrator.submit_stream(model()).wait()
    assert {call.status for call in result.calls} == {"success"}
    assert ledger.entries == ["early", "early too", "write", "after write"]


def test_the_messages_equal_those_of_the_whole_reply(fleet):
    text = (
        "Hm. " + tagged("echo", value=1) + tagged("nope") + tagged("echo", value="{step_0.result}")
    )
    whole = fleet.orchestrator.submit(text).wait().messages()
    assert fleet.orchestrator.submit_stream(iter(text)).wait().messages() == whole

    async def streamed():
        async def model():
            for character in text:
                yield character

        async with fleet.async_orchestrator() as orchestrator:
            return (await (await orchestrator.submit_stream(model())).wait()).messages()

    assert asyncio.run(streamed()) == whole


def test_an_early_read_that_the_reply_retracts_is_discarded(fleet, ledger):
    def model():
        yield tagged("hold_read", ledger=ledger)
        eventually(lambda: ledger.entries)
        yield "No, better not.</think>" + tagged("echo", value="meant")

    run = fleet.orchestrator.submit_stream(model())
    assert [(call.name, call.value) for call in run.wait().calls] == [("echo", "meant")]
    assert "discarded" in {event.kind for event in run.events()}


def test_a_stream_that_ends_early_runs_no_write_and_may_be_sent_again(fleet, ledger, caller):
    chunks = [chunk(0, "echo"), chunk(1, "write", ledger=ledger), chunk(finish="tool_calls")]

    def submit(chunks):
        return fleet.orchestrator.submit_stream(chunks, caller=caller, idempotency_key="k")

    assert [call.status for call in submit(chunks[:-1]).wait().calls] == ["success", "unparseable"]
    assert ledger.entries == []
    run = submit(chunks)
    assert submit(chunks).id == run.id
    assert run.wait().done
    assert ledger.entries == ["written"]


def test_a_stream_that_raises_leaves_nothing_running(fleet, ledger, caller):
    def model():
        yield tagged("hold_read", ledger=ledger) + tagged("write", ledger=ledger)
        eventually(lambda: ledger.entries)
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        fleet.orchestrator.submit_stream(model(), caller=caller)
    (run,) = fleet.orchestrator.runs(caller=caller)
    assert (run.wait().done, run.wait().calls) == (True, [])
    assert ledger.entries == ["start gate"]


def test_a_stream_that_outlasts_its_deadline_still_gives_a_whole_run(fleet, ledger, caller):
    def model():
        yield tagged("echo", value="read")
        eventually(lambda: fleet.orchestrator.runs(caller=caller)[0].snapshot().done)
        yield tagged("write", ledger=ledger, entry="{step_0.result}")

    with Orchestrator(
        settings=fleet.settings.model_copy(update={"stream_within_s": 0.1})
    ) as impatient:
        assert impatient.submit_stream(model(), caller=caller).wait().done
    assert ledger.entries == ["read"]
