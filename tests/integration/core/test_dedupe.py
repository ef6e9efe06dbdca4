import pytest

from tests.harness import eventually, step
from toolq import Caller


@pytest.fixture
def refund(fleet, ledger, caller):
    def submit(tool="refund", order_id="A1", who=caller, **args):
        return fleet.submit(step(tool, ledger=ledger, order_id=order_id, **args), caller=who)

    return submit


def only(run):
    return run.wait().calls[0]


def test_a_repeat_gets_the_first_outcome(refund, ledger, caller):
    first, again = only(refund()), refund(how="bug").wait()
    assert (first.repeat, again.calls[0].repeat) == (False, True)
    assert again.calls[0].value == "refunded A1"
    assert "repeat" in again.tool_messages()[0]["content"].lower()
    assert not only(refund(order_id="A2")).repeat
    assert not only(refund(who=Caller(caller.id, tenant="elsewhere"))).repeat
    assert len(ledger.entries) == 3


def test_dedupe_needs_a_caller(refund):
    assert only(refund(who=None)).status == "denied"


def test_repeats_wait_for_a_first_call_that_is_running(refund, ledger):
    runs = [refund(how="hold") for _ in range(10)]
    eventually(lambda: sum(run.snapshot().calls[0].repeat for run in runs) == 9)
    ledger.open()
    assert {only(run).value for run in runs} == {"refunded A1"}
    assert ledger.entries == ["refund A1"]


@pytest.mark.parametrize("approved_through", [0, 1])
def test_a_repeat_shares_the_first_calls_approval(refund, ledger, approved_through):
    first = refund("refund_confirmed")
    only(first)
    runs = [first, refund("refund_confirmed", how="bug")]
    repeat = only(runs[1])
    assert (repeat.status, repeat.repeat, repeat.arguments["how"]) == (
        "awaiting_approval",
        True,
        "ok",
    )
    runs[approved_through].approve(only(runs[approved_through]).id, by="ann")
    for run in runs[: approved_through + 1]:
        assert [event.by for event in run.events() if event.kind == "approved"] == ["ann"]
    assert [only(run).value for run in runs] == ["refunded A1"] * 2
    assert ledger.entries == ["refund A1"]


def test_a_rejection_answers_the_waiting_repeats_and_frees_the_key(refund):
    first = refund("refund_confirmed")
    call_id = only(first).id
    waiting = refund("refund_confirmed")
    only(waiting)
    first.reject(call_id)
    assert (only(waiting).status, only(waiting).repeat) == ("rejected", True)
    later = only(refund("refund_confirmed"))
    assert (later.status, later.repeat) == ("awaiting_approval", False)


def test_a_repeat_takes_over_from_a_first_call_that_was_cancelled_unrun(refund, ledger):
    first = refund("refund_confirmed")
    only(first)
    second = refund("refund_confirmed")
    only(second)
    first.cancel()
    assert not only(second).repeat
    second.approve(only(second).id)
    assert only(second).value == "refunded A1"


def test_an_approval_of_one_question_does_not_answer_the_next_leaders(refund, ledger):
    def submit(amount):
        return refund("refund_checked", amount=amount)

    ledger.open("5")
    first = submit(5)
    only(first)
    repeat = submit(5)
    seen = only(repeat)
    ledger.shut("5")
    first.cancel()
    ledger.open("5000")
    only(submit(5000))
    ledger.open("5")
    shown = only(repeat)
    assert (shown.arguments["amount"], shown.revision) == (5000, 2)
    assert repeat.approve(seen.id, revision=seen.revision).status == "awaiting_approval"


def test_an_unknown_outcome_keeps_the_key(refund, ledger):
    first = refund(how="hold")
    eventually(lambda: ledger.entries)
    first.cancel()
    again = only(refund())
    assert (again.status, again.repeat, again.outcome_unknown) == ("cancelled", True, True)
    assert "Check whether" in again.error
    assert ledger.entries == ["refund A1"]


@pytest.mark.parametrize(
    ("how", "freed"),
    [("transient", True), ("clean_refusal", True), ("bug", False), ("refusal", False)],
)
def test_only_a_call_known_not_to_have_happened_frees_the_key(refund, how, freed):
    assert only(refund(how=how)).status == "error"
    again = only(refund())
    assert (again.status, again.repeat) == (("success", False) if freed else ("error", True))
