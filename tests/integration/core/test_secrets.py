import base64
import json
import secrets

import pytest

from tests.harness import eventually, step
from toolq import Caller


def plant():
    return f"planted-{secrets.token_hex(6)}"


def everything_emitted(fleet, run):
    result = run.wait()
    return "\n".join(
        [
            result.model_dump_json(),
            repr(result),
            repr(result.tool_messages()),
            repr(fleet.orchestrator.trace(run.trace_id)),
            *(worker.log for worker in fleet.workers),
        ]
    )


@pytest.mark.parametrize("how", ["return", "raise", "refuse", "confirm"])
@pytest.mark.parametrize("tool", ["blab", "blab_sync"])
def test_secrets_reach_the_tool_and_nothing_that_we_emit(fleet, redis_server, ledger, tool, how):
    planted = typed, marked, named, callers = [plant() for _ in range(4)]
    caller = Caller("ann", secrets={"github": callers})
    nested = {"headers": [{"X-Api-Key": named}]}
    with redis_server.client.pubsub() as celery_events:
        celery_events.psubscribe(f"{fleet.settings.prefix}:*celeryev*")
        run = fleet.submit(
            step(tool, ledger=ledger, how=how, typed=typed, marked=marked, nested=nested),
            caller=caller,
        )
        emitted = everything_emitted(fleet, run)
        run.approve(run.wait().calls[0].id)
        emitted += everything_emitted(fleet, run) + repr(caller)
        published = eventually(
            lambda: run.id in (text := decoded(celery_events.get_message())) and text
        )

    assert all(secret in ledger.entries[0] for secret in planted)
    assert "using [" in emitted
    assert not [secret for secret in planted if secret in emitted + published]
    assert callers not in str(redis_server.client.hgetall(f"{fleet.settings.prefix}:run:{run.id}"))


def decoded(message):
    if not message or message["type"] != "pmessage":
        return ""
    return base64.b64decode(json.loads(message["data"])["body"]).decode()


def test_validation_errors_and_refusals_quote_no_secret(fleet, ledger):
    secret, misspelt = plant(), plant()
    run = fleet.submit(
        step("blab", ledger=ledger, how="return", marked=[secret], count=secret),
        step("blab", ledger=ledger, how="return", markd=misspelt),
        step("invented", password=secret),
    )
    assert [c.status for c in run.wait().calls] == ["invalid_arguments"] * 2 + ["unknown_tool"]
    assert secret not in everything_emitted(fleet, run)
    assert misspelt not in everything_emitted(fleet, run)


def test_a_secret_result_flows_through_references_unseen(fleet, redis_server, ledger, caller):
    key, code = plant(), plant()
    ledger.add(f"{key}\n{code}")
    run = fleet.submit(
        step("log_in", ledger=ledger),
        step("blab", ledger=ledger, how="return", note="{step_0.result.key} {step_0.result.code}"),
        step("write", ledger=ledger, entry="{step_1.result.note}"),
        caller=caller,
    )
    emitted = everything_emitted(fleet, run)
    assert ledger.entries[-1] == f"{key} {code}"
    assert run.wait().calls[0].value["user"] == "ann"
    stored = str(redis_server.client.hgetall(f"{fleet.settings.prefix}:run:{run.id}"))
    assert not [secret for secret in (key, code) if secret in emitted + stored]


def test_a_result_under_a_secret_name_stays_out_of_the_log_even_downstream(fleet, ledger):
    token = plant()
    run = fleet.submit(
        step("echo", value={"access_token": token}),
        step("write", ledger=ledger, entry="Bearer {step_0.result.access_token}"),
    )
    assert run.wait().calls[0].value == {"access_token": token}
    assert ledger.entries == [f"Bearer {token}"]
    assert token not in repr(fleet.orchestrator.trace(run.trace_id)) + "".join(
        w.log for w in fleet.workers
    )


def test_secrets_can_be_refreshed_at_approval(fleet, ledger):
    run = fleet.submit(
        step("blab", ledger=ledger, how="confirm"), caller=Caller("ann", secrets={"t": "stale"})
    )
    run.approve(run.wait().calls[0].id, secrets={"t": "fresh"})
    run.wait()
    assert "{'t': 'fresh'}" in ledger.entries[0]
