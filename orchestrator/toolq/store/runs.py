"""Finding, reading and steering stored runs."""

import math
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from toolq.contract import advice
from toolq.contract.caller import Caller, scope_of
from toolq.contract.calls import Status
from toolq.contract.encoding import digest, from_json, to_json
from toolq.contract.errors import UsageError
from toolq.store.keys import FORMAT
from toolq.store.requests import Call, Collect, Flow, Watch, stated
from toolq.store.snapshots import STATUS_OF_PHASE, Snapshot, read_snapshot

_LAST_READ_S = 1
_PARTS_OF_A_CALL = ("state", "arguments", "shown", "result")


class WakeUp(NamedTuple):
    """What `submit` asked for, on behalf of the first wait."""

    sure_until: float
    """Until then, it is in its inbox or is yet to come."""
    calls: int


class RunRef(NamedTuple):
    id: str
    trace_id: str
    cursor: str | None = None
    wake_up: WakeUp | None = None


def find(run_id: str, caller: Caller | None) -> Flow[RunRef]:
    answer = yield Call("find_run", stated(run_id=run_id, scope=caller and scope_of(caller)))
    return RunRef(run_id, answer.about(run_id).values[0].decode())


def search(
    caller: Caller | None, conversation_id: str | None, status: Status | None, limit: int
) -> Flow[list[RunRef]]:
    filters = stated(
        scope=caller and scope_of(caller),
        conversation=None if conversation_id is None else digest(conversation_id),
        status=status,
        phases={phase: True for phase, shown in STATUS_OF_PHASE.items() if shown is status} or None,
    )
    found: list[RunRef] = []
    before = None
    while True:
        page = stated(**filters, before=before, limit=limit - len(found))
        _, (cursor, rows) = yield Call("list_runs", page)
        found += [RunRef(run_id.decode(), trace_id.decode()) for run_id, trace_id in rows]
        if cursor is None:
            return found
        before = cursor.decode()


def settled(after: str | None, limit: int) -> Flow[list[RunRef]]:
    if after is not None and not re.fullmatch(r"\d{1,18}-\d{1,18}", str(after)):
        raise UsageError(f"after={after!r} is not the `cursor` of a run that settled() returned.")
    while True:
        answer = yield Call("list_settled", {"from": f"({after}" if after else "-", "limit": limit})
        cursor, rows = answer.about().values
        if rows or cursor is None:
            return [RunRef(run.decode(), trace.decode(), at.decode()) for at, run, trace in rows]
        after = cursor.decode()


def read(run_id: str) -> Flow[Snapshot]:
    answer = yield Call("read_run", {"run_id": run_id})
    return read_snapshot(answer.about(run_id).values)


def wait(run_id: str, timeout_s: float | None, wake_up: WakeUp | None = None) -> Flow[Snapshot]:
    """Rides out a Redis outage for as long as it is allowed to wait."""
    deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
    if wake_up and (finished := (yield from _collect(run_id, wake_up, deadline))):
        return finished
    asked = {"run_id": run_id, "handing_out": True}
    while (left_s := deadline - time.monotonic()) > 0:
        if_at_rest = Call(
            "read_run", {**asked, "if_at_rest": True}, patience_s=left_s + _LAST_READ_S
        )
        answer = yield Watch(run_id, None, if_at_rest, left_s, waiter=run_id if wake_up else None)
        if answer.about(run_id).verdict == "ok":
            return read_snapshot(answer.values)
    answer = yield Call("read_run", asked)
    return read_snapshot(answer.about(run_id).values)


def _collect(run_id: str, wake_up: WakeUp, deadline: float) -> Flow[Snapshot | None]:
    """Most runs finish within their first wait, and a finished one needs no script to read it."""
    now = time.monotonic()
    if now >= min(wake_up.sure_until, deadline):
        return None
    left_s = deadline - now
    fields = ["state", "context", "reply"]
    fields += [f"{part}:{index}" for index in range(wake_up.calls) for part in _PARTS_OF_A_CALL]
    state, context, reply, *parts = yield Collect(run_id, fields, left_s, left_s + _LAST_READ_S)
    state = from_json(state or "{}")
    if not state.get("finished") or state["format"] > FORMAT:
        return None
    width = len(_PARTS_OF_A_CALL)
    rows = [parts[start : start + width] for start in range(0, len(parts), width)]
    return read_snapshot([True, context, reply, rows])


def cancel(run_id: str, by: str | None, index: int | None = None) -> Flow[None]:
    answer = yield Call("cancel", stated(run_id=run_id, by=by, index=index), durable=True)
    answer.about(run_id)


def approve(
    run_id: str, call_id: str, by: str | None, revision: int, secrets: Mapping[str, str] | None
) -> Flow[None]:
    yield from _decide(
        run_id,
        call_id,
        approve=True,
        revision=revision,
        detail=to_json(stated(by=by)),
        secrets=to_json(dict(secrets)) if secrets else None,
    )


def reject(run_id: str, call_id: str, by: str | None, reason: str | None) -> Flow[None]:
    yield from _decide(
        run_id,
        call_id,
        detail=to_json(stated(by=by, message=reason)),
        result=to_json({"error": advice.rejected(reason)}),
    )


def _decide(run_id: str, call_id: str, **verdict: object) -> Flow[None]:
    answer = yield Call("decide", stated(run_id=run_id, call_id=call_id, **verdict), durable=True)
    answer.about(run_id)
