import json

from tests.harness import step
from tests.integration.cli.shell import HOSTILE, TOOLQ, Running, is_inert, toolq
from toolq import Caller


def asking(desk, *steps, **options):
    run = desk.submit(*steps, **options)
    return run, run.wait().calls


def verdicts(run):
    events = run.events(timeout_s=0)
    return [(event.kind, event.by) for event in events if event.by]


def test_a_listed_call_is_approved_in_full_view_once_and_by_name(desk, ledger):
    memo = "x" * 5000 + HOSTILE + "\u200b"
    payment = step("pay", ledger=str(ledger), cents="5", memo=memo)
    run, (call,) = asking(desk, payment, caller=Caller("lister"))
    env = desk.env() | {"LOGNAME": "night-shift"}

    listed = toolq("runs", "--status", "awaiting_approval", "--caller", "lister", env=env).stdout
    assert listed.endswith(f"toolq approve {run.id} {call.id}\n")
    approved = toolq("approve", run.id, call.id, env=env).stdout
    assert f"cents=5, memo={json.dumps(memo)})" in approved
    assert is_inert(listed + approved)
    run.wait()

    assert "Approved by night-shift" in toolq("reject", run.id, env=env, code=1).stdout
    assert ledger.read_text() == "5\n"
    assert verdicts(run) == [("approved", "night-shift")]


def test_among_several_the_call_must_be_named_even_when_one_is_left(desk, ledger):
    run, calls = asking(desk, *(step("pay", ledger=str(ledger), cents=n) for n in (1, 2)))

    toolq("reject", run.id, calls[0].id, "--by", "lead", "--reason", "Too much", env=desk.env())
    assert calls[1].id in toolq("approve", run.id, env=desk.env(), code=1).stderr
    toolq("cancel", run.id, "--by", "lead", env=desk.env())
    late = toolq("approve", run.id, calls[1].id, env=desk.env(), code=1)

    assert "The status of pay is cancelled" in late.stdout
    assert "Too much" in run.wait().calls[0].error
    assert verdicts(run) == [("rejected", "lead"), ("cancel_requested", "lead")]
    assert ledger.read_text() == ""


def test_on_a_terminal_approve_asks_first(desk, ledger):
    run, _ = asking(desk, step("pay", ledger=str(ledger), cents=1))
    with Running(TOOLQ, "approve", run.id, env=desk.env(), terminal=True) as running:
        running.expect("Approve?")
        running.type("n")
        assert running.exit_code() == 4
    assert run.snapshot().calls[0].status == "awaiting_approval"


def test_a_repeat_is_approved_through_the_call_that_it_repeats(desk):
    first, _ = asking(desk, step("ship", order="A-1"), caller=Caller("shipper"))
    repeat, _ = asking(desk, step("ship", order="A-1"), caller=Caller("shipper"))

    toolq("approve", repeat.id, "--revision", 2, env=desk.env(), code=4)
    toolq("approve", repeat.id, "--by", "lead", env=desk.env())

    assert first.wait().calls[0].value == "shipped A-1"
    assert verdicts(first) == [("approved", "lead")]
