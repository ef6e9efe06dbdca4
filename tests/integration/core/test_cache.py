from tests.harness import eventually, step
from toolq import Caller


def cached(fleet, tool, caller, **args):
    return fleet.run(step(tool, **args), caller=caller)[0].cached


def test_the_cache_is_per_caller_and_keyed_on_validated_arguments(fleet, ledger, caller):
    assert not cached(fleet, "read_cached", caller, ledger=ledger)
    assert cached(fleet, "read_cached", caller, entry="written", ledger=ledger)
    assert not cached(fleet, "read_cached", caller, ledger=ledger, entry="other")
    others = (Caller("other", tenant=caller.tenant), Caller(caller.id, tenant="other"), None, None)
    assert not any(cached(fleet, "read_cached", other, ledger=ledger) for other in others)
    assert len(ledger.entries) == 6


def test_a_shared_cache_stops_at_the_tenant(fleet, ledger, caller):
    askers = (caller, Caller("other", tenant=caller.tenant), Caller(caller.id, tenant="other"))
    assert [cached(fleet, "read_shared", who, ledger=ledger) for who in askers] == [
        False,
        True,
        False,
    ]


def test_a_cached_result_expires(fleet, ledger, caller):
    cached(fleet, "read_cached_briefly", caller, ledger=ledger)
    eventually(lambda: not cached(fleet, "read_cached_briefly", caller, ledger=ledger))
    assert len(ledger.entries) == 2


def test_a_hundred_identical_reads_execute_once(fleet, ledger, caller):
    runs = [fleet.submit(step("hold_cached", ledger=ledger), caller=caller) for _ in range(100)]
    eventually(lambda: fleet.orchestrator.stats().toolboxes["box"].load == 1)
    ledger.open()
    calls = [run.wait().calls[0] for run in runs]
    assert {call.value for call in calls} == {"gate"}
    assert sum(call.cached for call in calls) == 99
    assert ledger.entries == ["start gate", "end gate"]


def test_a_failure_is_not_cached_and_a_waiting_read_takes_over(fleet, ledger, caller):
    first = fleet.submit(step("hold_cached", ledger=ledger), caller=caller)
    eventually(lambda: ledger.entries)
    second = fleet.submit(step("hold_cached", ledger=ledger), caller=caller)
    next(event for event in second.events() if event.kind == "parked")
    first.cancel()
    ledger.open()
    (call,) = second.wait().calls
    assert (call.status, call.cached) == ("success", False)
