from tests.harness import step
from toolq import Caller

CLERK = Caller("clerk", permissions={"ledger:write"})


def test_a_tool_is_hidden_from_and_denied_to_a_caller_without_its_permission(fleet, ledger, caller):
    for asker in (caller, None):
        assert "write_guarded" not in str(fleet.orchestrator.tools(caller=asker))
        denied, near_miss = fleet.run(
            step("write_guarded", ledger=ledger), step("write_garded"), caller=asker
        )
        assert denied.status == "denied"
        assert "write_guarded" not in near_miss.error
    assert ledger.entries == []

    assert "write_guarded" in str(fleet.orchestrator.tools(caller=CLERK))
    allowed, near_miss = fleet.run(
        step("write_guarded", ledger=ledger), step("write_garded"), caller=CLERK
    )
    assert allowed.status == "success"
    assert "write_guarded" in near_miss.error


def test_no_argument_reaches_the_context(fleet, caller):
    forged = {"id": "admin"}
    calls = fleet.run(
        step("introspect", ctx={"caller": forged}), step("introspect", caller=forged), caller=caller
    )
    assert [call.status for call in calls] == ["invalid_arguments"] * 2
