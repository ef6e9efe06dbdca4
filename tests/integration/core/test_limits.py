from itertools import accumulate

from tests.harness import eventually, step


def test_max_concurrency_holds_across_workers_and_the_rest_take_no_slot(fleet, ledger):
    run = fleet.submit(*[step("hold_two_at_most", ledger=ledger)] * 12)
    eventually(lambda: len(ledger.entries) == fleet.orchestrator.stats().toolboxes["box"].load == 2)
    assert sorted(call.status for call in run.snapshot().calls) == ["queued"] * 10 + ["running"] * 2
    ledger.open()
    assert {call.status for call in run.wait().calls} == {"success"}
    assert max(accumulate(1 if "start" in entry else -1 for entry in ledger.entries)) == 2


def test_cancelled_calls_give_their_places_back(fleet, ledger):
    held = fleet.submit(*[step("hold_two_at_most", ledger=ledger, name="never")] * 5)
    eventually(lambda: len(ledger.entries) == 2)
    behind = fleet.submit(*[step("hold_two_at_most", ledger=ledger)] * 3)
    ledger.open()
    held.cancel()
    assert {call.status for call in behind.wait().calls} == {"success"}
    assert ledger.entries.count("start never") == 2


def test_a_rate_limit_holds_in_every_window(fleet, ledger):
    run = fleet.submit(*[step("write_slowly", ledger=ledger)] * 10)
    starts = [event.at for event in run.events() if event.kind == "started"]
    assert len(starts) == len(ledger.entries) == 10
    assert all(
        (late - early).total_seconds() >= 0.6
        for early, late in zip(starts, starts[3:], strict=False)
    )
