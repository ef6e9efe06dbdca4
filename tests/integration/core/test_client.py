import asyncio
import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import RedisServer, eventually, free_port, openai_reply, step
from toolq import (
    AsyncOrchestrator,
    Caller,
    EmptyCatalog,
    IdempotencyConflict,
    Orchestrator,
    RedisUnavailable,
    RunNotFound,
    UsageError,
)


def ids(runs):
    return [run.id for run in runs]


def test_tools_come_from_the_catalog_by_group(fleet):
    offered = fleet.orchestrator.tools(groups=["basics"])
    assert {tool["function"]["name"] for tool in offered} == {"echo", "echo_sync"}
    assert "get_weather" in fleet.orchestrator.tools(format="text")
    assert fleet.orchestrator.catalog() is fleet.orchestrator.catalog()


def test_a_catalog_that_no_worker_has_filled_is_an_error(new_fleet):
    with pytest.raises(EmptyCatalog, match="toolq worker"):
        new_fleet().submit(step("echo"))


def test_a_run_finishes_after_its_submitter_is_killed(fleet, ledger):
    plan = [step("hold", ledger=ledger), step("write", ledger=ledger, entry="{step_0.result}")]
    script = (
        f"import os, toolq; print(toolq.Orchestrator().submit_plan({plan!r}).id, flush=True);"
        "os.kill(os.getpid(), 9)"
    )
    submitter = subprocess.run(
        [sys.executable, "-c", script], env=fleet.env(), capture_output=True, text=True
    )
    assert submitter.returncode == -signal.SIGKILL
    ledger.open()
    eventually(lambda: len(ledger.entries) == 3)
    assert fleet.orchestrator.get_run(submitter.stdout.strip()).wait().calls[1].value == "gate"


def test_runs_are_found_by_caller_conversation_and_status(fleet, ledger, caller):
    done = fleet.submit(step("echo"), caller=caller, conversation_id="a")
    held = fleet.submit(step("hold", ledger=ledger), caller=caller, conversation_id="b")
    stranger = Caller(caller.id, tenant="elsewhere")
    fleet.run(step("echo"), caller=stranger, conversation_id="a")
    done.wait()
    eventually(lambda: ledger.entries)

    runs = fleet.orchestrator.runs
    assert ids(runs(caller=caller)) == [held.id, done.id]
    assert ids(runs(caller=caller, limit=1)) == [held.id]
    assert ids(runs(caller=caller, conversation_id="a")) == [done.id]
    assert ids(runs(caller=caller, status="running")) == [held.id]
    assert ids(runs(caller=caller, status="success")) == [done.id]
    found = fleet.orchestrator.get_run(done.id, caller=caller).snapshot()
    assert (found.trace_id, found.conversation_id) == (done.trace_id, "a")
    assert (found.caller_id, found.tenant) == (caller.id, caller.tenant)
    for run_id, asker in ((done.id, stranger), ("nothing", None)):
        with pytest.raises(RunNotFound):
            fleet.orchestrator.get_run(run_id, caller=asker)
    held.cancel()


def test_the_settled_feed_resumes_where_it_left_off(fleet, ledger):
    fleet.call("echo")
    cursor = fleet.orchestrator.settled(limit=100_000)[-1].cursor
    slow, fast = fleet.submit(step("hold", ledger=ledger)), fleet.submit(step("echo"))
    fast.wait()
    ledger.open()
    slow.wait()
    feed = [run for run in fleet.orchestrator.settled(after=cursor) if run.id in (slow.id, fast.id)]
    assert ids(feed) == [fast.id, slow.id]
    assert ids(fleet.orchestrator.settled(after=feed[0].cursor))[-1] == slow.id


def test_an_idempotency_key_makes_one_run_for_each_caller(fleet, ledger, caller):
    def submit(who=caller, entry="once"):
        return fleet.submit(
            step("write", ledger=ledger, entry=entry), caller=who, idempotency_key="k"
        )

    with ThreadPoolExecutor(8) as threads:
        runs = list(threads.map(lambda _: submit(), range(8)))
    assert len({(run.id, run.trace_id) for run in runs}) == 1
    runs[0].wait()
    with pytest.raises(IdempotencyConflict):
        submit(entry="twice")
    submit(Caller(caller.id, tenant="elsewhere")).wait()
    assert ledger.entries == ["once", "once"]


@pytest.mark.parametrize(
    "options",
    [
        {"caller": "u1"},
        {"on_error": "halt"},
        {"trace_id": 5},
        {"start_within_s": 0},
        {"timeout_s": 3},
    ],
)
def test_a_bad_option_is_named(fleet, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        fleet.submit(step("echo"), **options)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_orchestrator_works_on_both_sides_of_a_fork(fleet):
    def echo_many(value):
        assert all(fleet.call("echo", value=value).value == value for _ in range(20))

    fleet.call("echo")
    child = multiprocessing.get_context("fork").Process(target=echo_many, args=("child",))
    child.start()
    echo_many("parent")
    child.join()
    assert child.exitcode == 0


def test_the_async_orchestrator_does_all_that_the_sync_one_does(fleet, ledger, caller):
    async def use(orchestrator):
        assert await orchestrator.tools(groups=["basics"])
        reply = openai_reply(("write_confirmed", {"ledger": ledger}), ("hold", {"ledger": ledger}))
        run = await orchestrator.submit(reply, caller=caller)
        async for event in run.events():
            if event.kind == "approval_requested":
                await run.approve(event.call_id, by="ann")
            elif event.kind == "settled" and event.step == 0:
                await run.cancel()
        result = await (await orchestrator.get_run(run.id)).wait()
        assert [call.status for call in result.calls] == ["success", "cancelled"]
        assert (await orchestrator.runs(caller=caller))[0].id == run.id
        assert run.id in ids(await orchestrator.settled(limit=100_000))
        assert (await orchestrator.trace(run.trace_id))[-1].kind == "finished"
        await orchestrator.close()

    orchestrator = fleet.async_orchestrator()
    asyncio.run(use(orchestrator))
    asyncio.run(use(orchestrator))


def test_hundreds_of_async_waiters_share_two_connections(fleet, redis_server, ledger):
    async def wait_for_many():
        async with AsyncOrchestrator(
            f"{redis_server.url}?client_name=many", settings=fleet.settings
        ) as o:
            run = await o.submit_plan([step("hold", ledger=ledger)])
            waiters = asyncio.gather(*[run.wait() for _ in range(300)])
            await run.wait(0.2)
            connections = [c for c in redis_server.client.client_list() if c["name"] == "many"]
            ledger.open()
            return len(connections), {result.done for result in await waiters}

    assert asyncio.run(wait_for_many()) == (2, {True})


@pytest.mark.parametrize("trouble", ["refusing", "frozen"])
def test_submit_gives_one_clear_error_within_five_seconds(tmp_path, trouble):
    server = RedisServer(tmp_path, "--requirepass", "hunter22")
    url = f"redis://:hunter22@127.0.0.1:{server.port if trouble == 'frozen' else free_port()}"
    server.freeze()

    def fails(submit):
        began = time.monotonic()
        with pytest.raises(RedisUnavailable, match="did not answer") as raised:
            submit()
        assert "hunter22" not in str(raised.value)
        return time.monotonic() - began

    submits = (
        lambda: Orchestrator(url).submit("Hi"),
        lambda: asyncio.run(AsyncOrchestrator(url).submit("Hi")),
    )
    try:
        with ThreadPoolExecutor() as threads:
            assert max(threads.map(fails, submits)) < 5
    finally:
        server.kill()


def test_importing_toolq_loads_no_celery_and_leaves_logging_alone(fleet):
    script = (
        "import logging, sys, toolq;"
        "toolq.Orchestrator().submit_plan([{'tool': 'echo'}]).wait();"
        "assert not {'celery', 'kombu', 'toolq_worker', 'openai', 'fastapi'} & set(sys.modules);"
        "import structlog; assert not structlog.is_configured() and not logging.root.handlers"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script], env=fleet.env(), capture_output=True, text=True
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
