import json
import shutil
import signal

from tests.harness import openai_reply
from tests.integration.cli.shell import (
    DESK_FILE,
    HOSTILE,
    TOOLQ,
    Running,
    is_inert,
    text_reply,
    toolq,
)
from toolq import RunResult


def test_a_reply_saved_on_windows_runs_as_the_stated_caller(desk, tmp_path):
    reply = openai_reply(("whoami", {}), ("echo", {"text": "你好 {step_0.result}" + HOSTILE}))
    saved = tmp_path / "reply.json"
    saved.write_text(json.dumps(reply, indent=4), encoding="utf-8-sig", newline="\r\n")
    caller = ("--caller", "u1", "--tenant", "acme", "--permission", "secrets:read")
    env = desk.env() | {"PYTHONIOENCODING": "ascii"}

    printed = toolq("run", saved, "--json", *caller, env=env).stdout

    result = RunResult.model_validate_json(printed)
    assert [call.value for call in result.calls] == ["acme/u1", f"你好 acme/u1{HOSTILE}"]
    assert is_inert(printed)


def test_failures_exit_with_3_and_what_a_model_or_a_tool_said_stays_text(desk):
    reply = text_reply(
        ("refuse", {"why": HOSTILE}), ("whoami", {}), ("flaky", {}), ("echo", {HOSTILE: 1})
    )
    done = toolq("run", "-", "--trace", stdin=reply, env=desk.env(), code=3)

    assert is_inert(done.stdout + done.stderr)
    assert "    [bold red]x[/]:smile:\n" in done.stdout
    assert "✗ whoami()  denied" in done.stdout
    assert "2 attempts\n    steady\n" in done.stdout
    assert "└ attempt 1:" in done.stdout
    assert "2 flaky started attempt 2" in done.stderr


def test_progress_is_live_and_ctrl_c_cancels_the_run(desk, tmp_path):
    (saved := tmp_path / "reply.txt").write_bytes(text_reply(("linger", {})))
    with Running(TOOLQ, "run", saved, "--conversation", "ctrl-c", env=desk.env()) as running:
        running.expect("50% lingering")
        running.popen.send_signal(signal.SIGINT)
        assert running.exit_code() == 130
    (run,) = desk.orchestrator.runs(conversation_id="ctrl-c")
    assert run.snapshot().calls[0].status == "cancelled"


def test_on_a_terminal_each_approval_is_asked_for(desk, tmp_path, ledger):
    payments = (("pay", {"ledger": str(ledger), "cents": cents}) for cents in (1, 2))
    (saved := tmp_path / "reply.txt").write_bytes(text_reply(*payments))
    with Running(TOOLQ, "run", saved, env=desk.env(), terminal=True) as running:
        for asked, answer in enumerate(("", "n", "y"), 1):
            running.expect("Approve?", asked)
            running.type(answer)
        assert running.exit_code() == 3
    assert ledger.read_text() == "2\n"


def test_without_a_terminal_an_approval_is_left_unless_an_option_answers(desk, ledger):
    reply = text_reply(("pay", {"ledger": str(ledger), "cents": 3}))
    same_run = ("run", "--idempotency-key", "left")

    left = toolq(*same_run, "--json", stdin=reply, env=desk.env(), code=4)
    result = json.loads(left.stdout)
    assert f"toolq approve {result['run_id']} {result['calls'][0]['id']}" in left.stderr
    assert ledger.read_text() == ""

    toolq(*same_run, "--on-approval", "approve", stdin=reply, env=desk.env())
    assert ledger.read_text() == "3\n"


def test_a_private_stack_says_that_an_unanswered_call_will_never_run(tmp_path, ledger):
    shutil.copy(DESK_FILE, tmp_path)
    reply = text_reply(("echo", {"text": "hi"}), ("pay", {"ledger": str(ledger), "cents": 3}))

    done = toolq("run", "--tools", "desk:tools", "--json", stdin=reply, cwd=tmp_path, code=4)

    statuses = [call["status"] for call in json.loads(done.stdout)["calls"]]
    assert statuses == ["success", "awaiting_approval"]
    assert "pay did not run, and never will" in done.stderr
    assert ledger.read_text() == ""
