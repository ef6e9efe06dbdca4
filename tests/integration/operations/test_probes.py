import pytest

from tests.harness import RedisServer, eventually, free_port, step
from tests.integration.operations.clients import TOOLS, Flower, http, scrape, status_of, statuses


@pytest.fixture
def own_redis(tmp_path):
    server = RedisServer(tmp_path / "redis", "--appendonly", "yes")
    yield server
    server.kill()


def test_an_outage_makes_a_busy_worker_unready_and_not_dead(new_fleet, own_redis, tmp_path):
    fleet, port = new_fleet(own_redis.url), free_port()
    flower = Flower(fleet)
    try:
        (worker,) = fleet.start_workers(TOOLS, health_port=port)
        flower.wait_until_listening().wait_for(worker)
        probes = http(port)
        eventually(lambda: status_of(probes, "/readyz") == 200)
        run = fleet.submit(step("hold_async", gate=str(tmp_path / "gate")))
        flower.tasks(run, "STARTED")

        own_redis.kill()
        eventually(lambda: status_of(probes, "/readyz") == 503)
        assert status_of(probes, "/healthz") == 200
        assert scrape(probes)["toolq_slots", "process"] == 32
        assert status_of(flower.http, "/healthcheck") == 200

        own_redis.start()
        eventually(lambda: status_of(probes, "/readyz") == 200)
        (tmp_path / "gate").touch()
        assert run.wait(60).calls[0].status == "success"

        # Events are not stored, so Flower misses those from before it has subscribed again.
        def flower_shows_a_call():
            assert fleet.call("echo", text="back").status == "success"
            return flower.http.get("/api/tasks?taskname=echo").json()

        eventually(flower_shows_a_call, 60)
        assert flower.terminate() == 0
    finally:
        flower.kill()


def test_a_worker_that_starts_in_an_outage_waits_for_redis(new_fleet, own_redis):
    own_redis.kill()
    fleet, port = new_fleet(own_redis.url), free_port()
    (worker,) = fleet.start_workers(TOOLS, wait=False, health_port=port, redis_timeout_s=1)
    eventually(lambda: worker.entries("redis_trouble"), 90)
    assert [status_of(http(port), path) for path in ("/healthz", "/readyz")] == [200, 503]
    own_redis.start()
    worker.wait_until_ready()


def test_a_draining_worker_is_unready_and_alive_until_its_call_ends(new_fleet, tmp_path):
    fleet, port = new_fleet(), free_port()
    (worker,) = fleet.start_workers(TOOLS, health_port=port)
    probes = http(port)
    run = fleet.submit(step("hold_sync", gate=str(tmp_path / "gate")))
    eventually(lambda: statuses(run) == ["running"] and status_of(probes, "/readyz") == 200)

    worker.popen.terminate()
    eventually(lambda: status_of(probes, "/readyz") == 503)
    assert status_of(probes, "/healthz") == 200
    (tmp_path / "gate").touch()
    assert run.wait(60).calls[0].status == "success"
    assert worker.popen.wait(60) == 0
