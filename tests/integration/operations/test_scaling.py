import pytest

from tests.harness import eventually, step
from tests.integration.operations.clients import TOOLS, read_as_keda, statuses


def start_worker(fleet, label, slots):
    env = {"WORKER_LABEL": label}
    return fleet.start_workers(TOOLS, env=env, concurrency=slots, processes=slots)[0]


def holds(tool, gate, count):
    return [step(tool, gate=str(gate))] * count


def test_the_next_call_starts_on_the_worker_that_has_a_free_slot(new_fleet, tmp_path):
    fleet, gate = new_fleet(), tmp_path / "gate"
    start_worker(fleet, "full", slots=2)
    filling = fleet.submit(*holds("hold_async", gate, 2), *holds("hold_sync", gate, 2))
    eventually(lambda: statuses(filling) == ["running"] * 4)
    start_worker(fleet, "free", slots=2)

    for tool in ("hold_async", "hold_sync"):
        assert [fleet.call(tool, gate=str(tmp_path)).value for _ in range(10)] == ["free"] * 10
    assert statuses(filling) == ["running"] * 4


@pytest.mark.parametrize("tool", ["hold_async", "hold_sync"])
def test_keda_reads_the_true_backlog_and_a_new_worker_takes_its_share(
    new_fleet, redis_server, tmp_path, tool
):
    fleet, gate = new_fleet(), tmp_path / "gate"
    start_worker(fleet, "first", slots=8)

    def load():
        return read_as_keda(redis_server.client, f"{fleet.settings.prefix}:load:ops")

    def running():
        return sum(statuses(run).count("running") for run in runs)

    def queued():
        return sum(fleet.orchestrator.stats().toolboxes["ops"].queued.values())

    assert load() == 0
    runs = [fleet.submit(*holds(tool, gate, 250), start_within_s=600) for _ in range(2)]
    eventually(lambda: running() == 8)
    assert (load(), queued()) == (500, 492)

    # No call has ended and none is new, so only its own start can have brought it these.
    start_worker(fleet, "second", slots=8)
    eventually(lambda: running() == 16)
    assert (load(), queued()) == (500, 484)

    gate.touch()
    assert {call.value for run in runs for call in run.wait(90).calls} == {"first", "second"}
    assert load() == 0
