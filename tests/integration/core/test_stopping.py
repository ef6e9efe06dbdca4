import psutil
import pytest

from tests.harness import eventually, step


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", ["sleep", "c", "swallow"])
def test_a_sync_tool_that_times_out_is_killed_before_it_writes(fleet, ledger, how):
    call = fleet.call("overstay", ledger=ledger, how=how)
    assert (call.status, call.outcome_unknown) == ("timeout", True)
    assert "Check whether it did before trying again" in call.error
    eventually(lambda: all(map(is_gone, ledger.entries[:1])))
    assert "too late" not in ledger.entries


def test_an_async_tool_that_times_out_is_cancelled(fleet, ledger):
    assert fleet.call("overstay_async", ledger=ledger).status == "timeout"
    eventually(lambda: ledger.entries == ["cancelled"])


def test_an_async_tool_that_ignores_it_does_not_hold_up_its_caller(fleet, ledger):
    run = fleet.submit(step("overstay_async", ledger=ledger, stubborn=True))
    assert run.wait().calls[0].status == "timeout"
    ledger.open()
    (late,) = eventually(
        lambda: [e for e in fleet.orchestrator.trace(run.trace_id) if e.kind == "late_result"]
    )
    assert late.summary == "done anyway"
    assert run.wait().calls[0].status == "timeout"


@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize("tool", ["spawn", "spawn_sync"])
def test_a_cancel_stops_the_tools_subprocesses(fleet, ledger, tool, detached):
    run = fleet.submit(step(tool, ledger=ledger, detached=detached))
    (pid,) = eventually(lambda: ledger.entries)
    assert run.cancel().calls[0].status == "cancelled"
    eventually(lambda: is_gone(pid))


@pytest.mark.parametrize("tool", ["hold", "hold_sync"])
def test_a_cancel_knows_what_had_started_and_what_had_not(fleet, ledger, tool):
    run = fleet.submit(
        step("echo"),
        step(tool, 0, ledger=ledger),
        step("hold_read", 0, ledger=ledger),
        step("write", 1, ledger=ledger),
        step("write_confirmed", ledger=ledger),
    )
    eventually(lambda: len(ledger.entries) == 2)
    result = run.cancel(by="ann")
    assert result.done
    assert [(call.status, call.outcome_unknown) for call in result.calls] == [
        ("success", False),
        ("cancelled", True),
        *[("cancelled", False)] * 3,
    ]
    ledger.open()
    assert run.approve(result.calls[4].id).status == "cancelled"
    assert run.cancel().calls == result.calls
    assert ledger.entries == ["start gate"] * 2


@pytest.mark.parametrize("how", ["segfault", "exit"])
def test_a_crash_costs_only_its_own_call(fleet, ledger, how):
    bystanders = fleet.submit(*[step(tool, ledger=ledger) for tool in ("hold", "hold_sync") * 2])
    eventually(lambda: len(ledger.entries) == 4)
    call = fleet.call("crash", how=how)
    assert (call.status, call.outcome_unknown) == ("worker_lost", True)
    ledger.open()
    assert {call.status for call in bystanders.wait().calls} == {"success"}
