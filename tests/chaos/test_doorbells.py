"""Celery messages that vanish, come twice, or wait a long time."""

import re

from tests.chaos.rig import outcomes
from tests.harness import eventually, step
from toolq.store.address import Address
from toolq.store.doorbell import TASK_NAME
from toolq.store.keys import queue_name
from toolq_worker.app import make_app


def backlog(rig, size):
    """Fills the worker's one slot, and queues writes behind it."""
    rig.start(concurrency=1)
    rig.submit(step("read", tag="plug", gate="go"))
    rig.ledger.wait_for("start", "plug")
    tags = [f"write {n:03}" for n in range(size)]
    return rig.submit(*(step("write", tag=tag) for tag in tags)), ["plug", *tags]


def test_deleted_messages_are_rung_again(new_rig):
    rig = new_rig()
    run, tags = backlog(rig, 20)
    messages = rig.redis.lrange(rig.queue(), 0, -1)
    assert sum(rig.redis.lrem(rig.queue(), 1, messages[n]) for n in (0, 7, 19)) == 3
    rig.ledger.open("go")
    assert outcomes(run) == [("success", False)] * 20
    assert rig.ledger.tags("start") == tags
    assert {e.step for e in rig.events(run, "queued") if e.reason} >= {19, 12, 0}


def test_a_deleted_queue_is_filled_again(new_rig):
    rig = new_rig()
    run, tags = backlog(rig, 250)
    assert rig.redis.delete(rig.queue())
    eventually(lambda: rig.redis.llen(rig.queue()) == 250)
    rig.ledger.open("go")
    assert outcomes(run) == [("success", False)] * 250
    assert rig.ledger.tags("start") == tags


def test_duplicated_and_unreadable_messages_change_nothing(new_rig):
    rig = new_rig()
    run, tags = backlog(rig, 20)
    messages = rig.redis.lrange(rig.queue(), 0, -1)
    another_task = messages[0].replace(TASK_NAME, "another.task")
    no_id = re.sub(r'"id":"[^"]*"', '"id":null', messages[0])
    unreadable = ["not a message", "{}", another_task, no_id]
    no_queue = re.sub(r'"routing_key":"[^"]*"', '"routing_key":null', messages[0])
    rig.redis.lpush(rig.queue(), *messages, *unreadable, no_queue, *messages)
    rig.start()
    rig.ledger.open("go")
    assert outcomes(run) == [("success", False)] * 20
    rig.redis.lpush(rig.queue(), *messages)
    assert rig.call("write", tag="zzz").status == "success"
    assert rig.ledger.tags("start") == [*tags, "zzz"]
    assert [worker.popen.poll() for worker in rig.workers] == [None, None]
    assert sum(len(worker.entries("message_unreadable")) for worker in rig.workers) == 4
    assert [entry for worker in rig.workers for entry in worker.entries("internal_error")] == []


def test_a_long_backlog_causes_no_extra_messages(new_rig):
    rig = new_rig(lease_s=2)
    run, _ = backlog(rig, 250)
    messages = rig.redis.lrange(rig.queue(), 0, -1)
    assert not run.wait(4).done
    assert len(messages) == 250
    assert rig.redis.lrange(rig.queue(), 0, -1) == messages
    assert len(rig.events(run, "queued")) == 250


def test_a_worker_pops_only_the_queues_that_celery_consumes(new_rig):
    rig = new_rig()
    rig.start()
    queue, until_done = queue_name("chaos", "loop"), {"reply": True, "limit": 1, "timeout": 30}
    with make_app(rig.settings, Address(rig.settings.redis_url)) as app:
        assert app.control.cancel_consumer(queue, **until_done)
        # Each of these takes the worker through a whole pop.
        assert rig.call("read_sync", tag="before").status == "success"
        run = rig.submit(step("write", tag="held"))
        assert rig.call("read_sync", tag="after").status == "success"
        assert rig.redis.llen(rig.queue()) == 1
        (refusal,) = app.control.add_consumer(queue_name("other", "loop"), **until_done)
        assert "not a queue of this worker's toolbox" in str(refusal)
        assert app.control.add_consumer(queue, **until_done)
    assert outcomes(run) == [("success", False)]
