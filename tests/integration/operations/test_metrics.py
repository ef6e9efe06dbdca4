from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest

from tests.harness import Fleet, eventually, free_port, openai_reply, step
from tests.integration.operations.clients import TOOLS, http, scrape, statuses
from toolq import Caller, Orchestrator
from toolq.telemetry.metrics import Metrics


@pytest.fixture(scope="module")
def pod(redis_server, tmp_path_factory):
    fleet, port = Fleet(redis_server.url, tmp_path_factory.mktemp("metrics")), free_port()
    fleet.start_workers(TOOLS, health_port=port, processes=2)
    client = http(port)
    yield SimpleNamespace(fleet=fleet, scrape=lambda: scrape(client))
    fleet.close()


def samples_once(pod, key, value):
    """A waiter can hear of a result before the worker has counted it."""
    return eventually(lambda: (samples := pod.scrape()).get(key) == value and samples)


def test_calls_are_counted_by_tool_and_status_and_timed(pod):
    pod.fleet.run(step("echo", text="a"), step("echo", text="b"))
    pod.fleet.call("echo")
    samples = samples_once(pod, ("toolq_calls_total", "invalid_arguments", "echo"), 1)
    assert samples["toolq_calls_total", "success", "echo"] == 2
    assert samples["toolq_call_duration_seconds_count", "echo"] == 2
    assert samples["toolq_call_duration_seconds_bucket", "0.05", "echo"] == 0
    assert 0.1 < samples["toolq_call_duration_seconds_sum", "echo"] < 60


def test_retries_are_counted_and_wait_in_no_queue(pod):
    assert pod.fleet.call("flaky").attempts == 3
    samples = samples_once(pod, ("toolq_calls_total", "success", "flaky"), 1)
    assert samples["toolq_retries_total", "flaky"] == 2
    assert samples["toolq_queue_wait_seconds_count", "flaky"] == 1


def test_cache_hits_are_counted(pod):
    for _ in range(3):
        pod.fleet.run(step("cached"), caller=Caller(id="u1"))
    samples = samples_once(pod, ("toolq_calls_total", "success", "cached"), 3)
    assert samples["toolq_cache_hits_total", "cached"] == 2


def test_an_open_breaker_shows(pod):
    assert [pod.fleet.call("brittle").status for _ in range(2)] == ["error", "unavailable"]
    samples = samples_once(pod, ("toolq_breaker_state", "open", "brittle"), 1)
    assert samples["toolq_breaker_state", "closed", "brittle"] == 0


def test_a_backlog_shows_as_depth_slots_and_then_queue_wait(pod, tmp_path):
    run = pod.fleet.submit(*[step("hold_sync", gate=str(tmp_path / "gate"))] * 5)
    eventually(lambda: statuses(run).count("running") == 2)
    samples = samples_once(pod, ("toolq_queue_depth", "process", "ops"), 3)
    assert samples["toolq_load", "ops"] == 5
    assert samples["toolq_workers", "ops"] == 1
    assert samples["toolq_slots", "process"] == samples["toolq_slots_in_use", "process"] == 2
    assert samples["toolq_slots_in_use", "loop"] == 0

    (tmp_path / "gate").touch()
    samples = samples_once(pod, ("toolq_calls_total", "success", "hold_sync"), 5)
    assert samples["toolq_queue_wait_seconds_count", "hold_sync"] == 5
    assert samples["toolq_queue_wait_seconds_sum", "hold_sync"] > 0
    assert samples["toolq_slots_in_use", "process"] == 0


def test_an_invented_tool_name_never_becomes_a_label(pod):
    metrics = Metrics()
    reply = openai_reply(*[(f"invented_{n}", {}) for n in range(20)])
    reply["tool_calls"][0]["function"]["arguments"] = '{"cut": "of'
    with Orchestrator(settings=pod.fleet.settings, on_event=metrics.observe) as backend:
        backend.submit(reply).wait(60)
    counted = [
        metrics.registry.get_sample_value("toolq_calls_total", {"tool": "(unknown)", "status": s})
        for s in ("unknown_tool", "unparseable")
    ]
    assert sum(filter(None, counted)) == 20
    assert b"invented" not in generate_latest(metrics.registry)
    assert "invented" not in str(samples_once(pod, ("toolq_workers", "ops"), 1))
