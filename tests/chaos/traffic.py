"""Random graphs of calls, sent as a careful backend would send them, and what it was told."""

import asyncio
import itertools
import random
import threading
import time
from collections import deque

from tests.chaos.checker import Answer, Logged, Record, Step
from toolq import Caller, RedisUnavailable, RunNotFound

CALLER = Caller(id="ann")
TOOLS = {"read": 40, "write": 25, "upsert": 6, "refund": 6, "charge": 3}
ANSWER_WITHIN_S = 120

# Long enough for a worker that was frozen with one of the run's calls to have had its say.
_REREAD_AFTER_S = 15


def random_record(seed, number):
    """Depends on its arguments alone, whatever order the runs are sent in."""
    chance = random.Random(f"{seed} {number}")
    steps = []
    for index in range(chance.randint(1, 8)):
        (kind,) = chance.choices(list(TOOLS), list(TOOLS.values()))
        # Neighbouring runs ask for the same charge.
        tag = f"charge-{number // 4}" if kind == "charge" else f"{number}.{index}"
        tool = kind + "_sync" * (kind != "charge" and chance.random() < 0.2)
        needs = sorted(chance.sample(range(index), min(index, chance.choice((0, 0, 1, 1, 2)))))
        args = {"tag": tag, "takes_s": chance.choice((0, 0, 0, 0.01, 0.03, 0.2))}
        if kind != "charge":
            args["refuse"] = chance.random() < 0.02
            args["given"] = [f"{{step_{earlier}.result}}" for earlier in needs]
        steps.append(Step(tool, args, needs, approve=chance.random() < 0.8))
    cancel_after_s = chance.random() * 0.3 if chance.random() < 0.08 else None
    return Record(f"run-{number}", steps, cancel_after_s)


class Traffic:
    """Keeps `players` runs in flight, from a thread of its own, for the length of a `with`."""

    def __init__(self, rig, seed, players):
        self.records = []
        self.calls = 0
        self._rig, self._seed, self._players = rig, seed, players
        self._numbers = itertools.count()
        self._to_reread = deque()
        self._stopping = False
        self._error = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, kind, *_):
        self._stopping = True
        if kind is None:
            self._thread.join()
            self.answered()

    def answered(self):
        """How many calls have been answered so far."""
        if self._error:
            raise self._error
        return self.calls

    def _run(self):
        try:
            asyncio.run(self._play_all())
        except Exception as error:
            self._error = error

    async def _play_all(self):
        async with self._rig.async_orchestrator() as orchestrator:
            await asyncio.gather(*(self._player(orchestrator) for _ in range(self._players)))
            await asyncio.gather(*(reread(orchestrator, record) for _, record in self._to_reread))

    async def _player(self, orchestrator):
        while not self._stopping:
            record = random_record(self._seed, next(self._numbers))
            self.records.append(record)
            await play(orchestrator, record)
            self.calls += len(record.answers)
            self._to_reread.append((time.monotonic() + _REREAD_AFTER_S, record))
            due = []
            while self._to_reread[0][0] < time.monotonic():
                due.append(self._to_reread.popleft()[1])
            await asyncio.gather(*(reread(orchestrator, record) for record in due))


async def play(orchestrator, record):
    plan = [{"tool": s.tool, "args": s.args, "depends_on": s.needs} for s in record.steps]
    options = {"caller": CALLER, "trace_id": record.name, "idempotency_key": record.name}
    run = await _insist(lambda: orchestrator.submit_plan(plan, **options))
    record.run_id = run.id
    try:
        async with asyncio.timeout(ANSWER_WITHIN_S):
            if record.cancel_after_s is not None:
                await asyncio.sleep(record.cancel_after_s)
                await _insist(run.cancel)
            while not (result := await run.wait()).done:
                for step, call in zip(record.steps, result.calls, strict=True):
                    if call.status == "awaiting_approval":
                        await _insist(run.approve if step.approve else run.reject, call.id)
    except (TimeoutError, RunNotFound):
        return
    record.answers = _answers(result)


async def reread(orchestrator, record):
    if record.answers:
        run = await _insist(orchestrator.get_run, record.run_id)
        record.later_answers = _answers(await _insist(run.snapshot))
        trace = await _insist(orchestrator.trace, record.name)
        record.log = [Logged(e.kind, e.step, e.status, e.reason) for e in trace]


def _answers(result):
    return [Answer(call.status, call.value, call.outcome_unknown) for call in result.calls]


async def _insist(request, *args):
    while True:
        try:
            return await request(*args)
        except RedisUnavailable:
            await asyncio.sleep(0.05)
