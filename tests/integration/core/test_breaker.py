from tests.harness import eventually, step


def test_failures_on_any_worker_make_every_worker_fail_fast(fleet, ledger):
    for how in ("bug", "ok", "bug", "bug"):
        fleet.call("tripping", ledger=ledger, how=how)
    calls = fleet.run(*[step("tripping", ledger=ledger)] * 10)
    assert {(call.status, call.attempts) for call in calls} == {("unavailable", 0)}
    assert len(ledger.entries) == 4
    assert fleet.orchestrator.stats().tools["tripping"].breaker == "open"


def test_bad_arguments_and_tool_errors_never_trip_it(fleet, ledger):
    fleet.run(*[step("sturdy", ledger=ledger, how="refusal"), step("sturdy")] * 5)
    assert fleet.call("sturdy", ledger=ledger).status == "success"


def test_one_probe_goes_through_and_a_lost_one_does_not_leave_it_stuck(fleet, ledger):
    def half_open():
        return fleet.orchestrator.stats().tools["probed"].breaker == "half-open"

    def probe():
        run = fleet.submit(*[step("probed", ledger=ledger, how="hold")] * 10)
        eventually(lambda: [c.status for c in run.snapshot().calls].count("unavailable") == 9)
        return run

    fleet.run(*[step("probed", ledger=ledger, how="bug")] * 2)
    eventually(half_open)
    assert fleet.call("probed", ledger=ledger, how="bug").status == "error"
    eventually(half_open)
    lost = probe()
    eventually(lambda: "hold" in ledger.entries)
    lost.cancel()
    second = probe()
    ledger.open()
    second.wait()
    assert ledger.entries.count("hold") == 2
    assert {call.status for call in fleet.run(*[step("probed", ledger=ledger)] * 5)} == {"success"}


def test_the_fallback_answers_after_a_failure_and_while_it_is_open(fleet, ledger):
    for _ in range(3):
        result = fleet.submit(step("backed", ledger=ledger, how="bug"), step("echo", 0)).wait()
        assert [(c.status, c.value) for c in result.calls] == [
            ("fallback", "stand-in"),
            ("skipped", None),
        ]
        assert "fallback" in result.tool_messages()[0]["content"].lower()
    assert len(ledger.entries) == 2


def test_a_fallback_does_not_hide_a_deliberate_answer(fleet, ledger):
    assert fleet.call("read_or_value", ledger=ledger).value == {"stock": "unknown"}
    assert fleet.call("read_or_value", ledger=ledger, how="refusal").error == "Out of stock."


def test_a_function_answers_for_a_read_that_was_killed(fleet):
    call = fleet.call("hang_or_function", city="Oslo")
    assert (call.status, call.value) == ("fallback", "no news from Oslo")


def test_the_last_cached_result_answers_when_it_is_stale(fleet, ledger, caller):
    def read():
        return fleet.run(step("read_once", ledger=ledger), caller=caller)[0]

    assert read().status == "success"
    stale = eventually(lambda: (call := read()).status == "fallback" and call)
    assert (stale.value, stale.cached) == ("first answer", True)
