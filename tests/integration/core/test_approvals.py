from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, step
from toolq import CallNotFound, Orchestrator


def test_a_call_waits_for_approval_with_its_dependents_and_nothing_else(fleet, ledger, caller):
    run = fleet.submit(
        step("echo", value="resolved"),
        step("write_confirmed", ledger=ledger, entry="{step_0.result}"),
        step("write", 1, ledger=ledger, entry="dependent"),
        caller=caller,
    )
    result = run.wait()
    pending = result.calls[1]
    assert [call.status for call in result.calls] == ["success", "awaiting_approval", "waiting"]
    assert pending.arguments == {"ledger": ledger, "entry": "resolved"}
    assert "do not call it again" in result.tool_messages()[1]["content"]
    assert ledger.entries == []

    with Orchestrator(settings=fleet.settings) as elsewhere:
        (found,) = elsewhere.runs(caller=caller, status="awaiting_approval")
        found.approve(pending.id, by="ann")
    assert run.wait().done
    assert ledger.entries == ["resolved", "dependent"]
    assert [event.by for event in run.events() if event.kind == "approved"] == ["ann"]
    assert fleet.orchestrator.runs(caller=caller, status="awaiting_approval") == []


def test_twenty_concurrent_approvals_run_it_once(fleet, ledger):
    run = fleet.submit(step("write_confirmed", ledger=ledger))
    (call,) = run.wait().calls
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda n: run.approve(call.id, by=f"clerk {n}"), range(20)))
    run.wait()
    assert run.approve(call.id).status == run.reject(call.id).status == "success"
    assert ledger.entries == ["written"]


def test_three_approvals_take_mixed_verdicts_in_any_order(fleet, ledger):
    run = fleet.submit(*[step("write_confirmed", ledger=ledger, entry=name) for name in "abc"])
    a, b, c = run.wait().calls
    run.approve(c.id)
    assert "Too dear" in run.reject(a.id, by="ann", reason="Too dear").error
    assert [call.status for call in run.wait().calls] == [
        "rejected",
        "awaiting_approval",
        "success",
    ]
    run.approve(b.id)
    assert run.approve(a.id).status == "rejected"
    assert run.wait().done
    assert ledger.entries == ["c", "b"]
    with pytest.raises(CallNotFound):
        run.approve("no such call")


def test_an_unanswered_approval_expires_and_a_late_one_runs_nothing(fleet, ledger):
    run = fleet.submit(step("write_confirmed_soon", ledger=ledger))
    eventually(lambda: run.snapshot().done)
    assert run.approve(run.wait().calls[0].id).status == "expired"
    assert ledger.entries == []


def test_what_was_approved_is_what_runs(fleet, ledger):
    run = fleet.submit(step("pay", ledger=ledger, cents=5, reference={}))
    (call,) = run.wait().calls
    shown = call.arguments
    assert shown["cents"] == 500
    run.approve(call.id)
    assert run.wait().calls[0].arguments == shown
    assert ledger.entries == [f"500 {shown['reference']['id']} {shown['key']}"]


def test_a_predicate_sees_validated_arguments_and_invalid_ones_never_reach_a_person(fleet, ledger):
    assert fleet.call("pay", ledger=ledger, cents=1, reference={}).status == "success"
    assert (
        fleet.call("pay", ledger=ledger, cents="lots", reference={}).status == "invalid_arguments"
    )


DEPLOY = """
from typing import Annotated
from pydantic import AfterValidator
from toolq import Toolbox

tools = Toolbox("bank")

@tools.tool(needs_confirm=True)
async def send(
    amount: Annotated[int, AfterValidator(lambda n: n * {factor})], currency: str = "{currency}"
):
    return f"{{amount}} {{currency}}"

@tools.tool(effect="read")
async def {extra}():
    return "here"
"""


def test_a_deploy_cannot_change_what_was_approved(new_fleet, tmp_path):
    fleet = new_fleet()

    def deploy(**version):
        for worker in fleet.workers:
            assert worker.terminate() == 0
        path = tmp_path / f"bank_{version['extra']}.py"
        path.write_text(DEPLOY.format(**version))
        fleet.start_workers(str(path))

    deploy(factor=1, currency="EUR", extra="old")
    same, changed = (fleet.submit(step("send", amount=amount)) for amount in (0, 5))
    same_id, changed_id = (run.wait().calls[0].id for run in (same, changed))
    deploy(factor=100, currency="USD", extra="new")
    assert [fleet.call(tool).status for tool in ("new", "old")] == ["success", "unknown_tool"]

    same.approve(same_id)
    assert same.wait().calls[0].value == "0 EUR"

    changed.approve(changed_id)
    (asked_again,) = changed.wait().calls
    assert (asked_again.status, asked_again.revision) == ("awaiting_approval", 2)
    assert asked_again.arguments == {"amount": 500, "currency": "EUR"}
    repeated_click = fleet.orchestrator.get_run(changed.id).approve(changed_id)
    assert repeated_click.status == "awaiting_approval"
    changed.approve(changed_id)
    assert changed.wait().calls[0].value == "500 EUR"
