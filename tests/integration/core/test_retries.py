import pytest

from tests.harness import step


@pytest.mark.parametrize("tool", ["flaky_read", "flaky_read_sync", "flaky_idempotent"])
def test_two_failures_succeed_on_attempt_three(fleet, ledger, tool):
    call = fleet.call(tool, ledger=ledger, times=2)
    assert (call.status, call.attempts, call.outcome_unknown) == ("success", 3, False)
    attempts, keys, _ = zip(*map(str.split, ledger.entries), strict=True)
    assert attempts == ("1", "2", "3")
    assert len(set(keys)) == 1


def test_a_write_that_raises_ran_once_and_only_the_log_has_the_detail(fleet, ledger):
    run = fleet.submit(step("flaky_write", ledger=ledger))
    (call,) = run.wait().calls
    assert (call.status, call.attempts, call.outcome_unknown) == ("error", 1, True)
    assert len(ledger.entries) == 1
    assert "RuntimeError" in call.error
    assert "internal detail" not in call.error
    logged = [e for w in fleet.workers for e in w.entries("tool_failed") if e["run_id"] == run.id]
    assert "internal detail" in logged[0]["exception"]


def test_a_write_is_retried_on_its_word_that_nothing_happened(fleet, ledger):
    call = fleet.call("flaky_write", ledger=ledger, how="transient")
    assert (call.status, call.attempts, call.outcome_unknown) == ("error", 3, False)


def test_retry_after_is_honoured(fleet, ledger):
    assert fleet.call("flaky_write", ledger=ledger, how="later", times=1).status == "success"
    first, second = (float(entry.split()[2]) for entry in ledger.entries)
    assert second - first >= 0.5


def test_a_wait_that_would_pass_the_timeout_is_not_begun(fleet, ledger):
    call = fleet.call("flaky_read", ledger=ledger, how="much_later")
    assert (call.status, call.attempts) == ("error", 1)


def test_a_tool_error_is_an_answer(fleet, ledger):
    call = fleet.call("flaky_read", ledger=ledger, how="refusal")
    assert (call.status, call.attempts, call.error) == ("error", 1, "Out of stock.")


def test_retry_on_narrows_what_is_retried(fleet, ledger):
    assert fleet.call("picky_read", ledger=ledger).attempts == 1


@pytest.mark.parametrize("how", ["exit", "cancel"])
@pytest.mark.parametrize("tool", ["flaky_read", "flaky_read_sync"])
def test_even_a_base_exception_is_a_result(fleet, ledger, tool, how):
    assert fleet.call(tool, ledger=ledger, how=how).status == "error"


def test_an_attempt_does_not_see_what_the_last_did_to_its_arguments(fleet):
    assert fleet.call("consume", items=[1, 2]).value == [1, 2]
