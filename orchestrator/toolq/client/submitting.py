"""From a reply, a plan or a stream to a run in Redis."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from toolq import providers
from toolq.contract.caller import Caller
from toolq.contract.catalog import Catalog
from toolq.contract.errors import (
    IdempotencyConflict,
    Overloaded,
    RedisUnavailable,
    UsageError,
)
from toolq.contract.replies import ParsedCall, Reply
from toolq.planning.graph import Planner, Step
from toolq.planning.plans import read_plan
from toolq.settings import Settings
from toolq.store import deliveries, submissions
from toolq.store.catalog import CatalogReader
from toolq.store.requests import Answer, Call, Flow, ms, stated
from toolq.store.runs import RunRef
from toolq.store.submissions import MINTED_KEY_PREFIX, Origin
from toolq.store.wire import mint_id
from toolq.telemetry import spans

_LONGEST_ID = 1024
# Half of what Redis allows.
_WAKE_UP_KEPT_S = 5


class SubmitOptions(TypedDict, total=False):
    caller: Caller | None
    conversation_id: str | None
    trace_id: str | None
    """Any string. By default the parent span's, or a new one in W3C form."""
    traceparent: str | None
    """The W3C parent of the calls' spans: by default, OpenTelemetry's current span."""
    idempotency_key: str | None
    """Submitting again with it, as the same caller, returns the same run."""
    start_within_s: float
    """A call that no worker takes within this long (60) is `unavailable`, and never runs."""
    on_error: Literal["continue", "stop"]
    """With "stop", the first call that does not succeed skips all that have not started."""


def mint_trace_id() -> str:
    return secrets.token_hex(16)


def read_options(
    caller: Caller | None = None,
    conversation_id: str | None = None,
    trace_id: str | None = None,
    traceparent: str | None = None,
    idempotency_key: str | None = None,
    start_within_s: float = 60,
    on_error: str = "continue",
) -> Origin:
    check_caller(caller)
    ids = {
        "conversation_id": conversation_id,
        "trace_id": trace_id,
        "idempotency_key": idempotency_key,
    }
    for name, value in ids.items():
        if value is not None and not (isinstance(value, str) and 0 < len(value) <= _LONGEST_ID):
            raise UsageError(f"{name} must be a string of 1 to {_LONGEST_ID} characters.")
    if on_error not in ("continue", "stop"):
        raise UsageError(f"on_error must be 'continue' or 'stop', not {on_error!r}.")
    if not isinstance(start_within_s, int | float) or not 0 < start_within_s < 1e9:
        raise UsageError(f"start_within_s must be a number above 0, not {start_within_s!r}.")
    traceparent = traceparent or spans.current_traceparent()
    parents_trace = spans.trace_id_of(traceparent)
    return Origin(
        caller=caller,
        conversation_id=conversation_id,
        trace_id=trace_id or parents_trace or mint_trace_id(),
        traceparent=traceparent if parents_trace else None,
        idempotency_key=idempotency_key or MINTED_KEY_PREFIX + mint_id(),
        start_within_s=start_within_s,
        stop_on_error=on_error == "stop",
    )


def check_caller(caller: object) -> None:
    if not isinstance(caller, Caller | None):
        raise UsageError(f"caller must be a toolq.Caller, not a {type(caller).__name__}.")


class Submission:
    """One run on its way to Redis."""

    def __init__(
        self,
        settings: Settings,
        catalogs: CatalogReader,
        options: SubmitOptions,
        *,
        watched: bool = False,
    ) -> None:
        """`watched` is for a sync waiter. Async ones share an inbox, and ask for themselves."""
        self._watched = watched
        for name in options.keys() - SubmitOptions.__annotations__.keys():
            known = ", ".join(SubmitOptions.__annotations__)
            raise UsageError(f"There is no option {name!r} for a run. Choose from: {known}.")
        self.origin = read_options(**options)
        self._settings = settings
        self._catalogs = catalogs
        self._run_id = mint_id()
        self._started_early: dict[int, Step] = {}

    def of_reply(self, reply: object) -> Flow[RunRef]:
        limits = self._settings.limits
        return self._complete(lambda catalog: providers.read_reply(reply, catalog.schemas, limits))

    def of_plan(self, steps: Sequence[Mapping[str, Any]]) -> Flow[RunRef]:
        plan = read_plan(steps, self._settings.limits)
        return self._complete(lambda _: plan.reply, plan.depends_on)

    def _catalog(self) -> Flow[Catalog]:
        known = self._catalogs.known
        return known if known is not None else (yield from self._catalogs.read())

    def _complete(
        self,
        read: Callable[[Catalog], Reply],
        depends_on: dict[int, set[int]] | None = None,
        *,
        is_whole: bool = True,
    ) -> Flow[RunRef]:
        settings, origin = self._settings, self.origin
        catalog = yield from self._catalog()
        while True:
            began = time.perf_counter()
            reply = read(catalog)
            planner, kept = Planner(catalog, origin.caller), reply.steps[: settings.max_calls]
            for index in depends_on or range(len(kept)):
                needs = depends_on[index] if depends_on else ()
                planner.add(index, kept[index], needs, reply_is_whole=is_whole)
            parse_ms = round((time.perf_counter() - began) * 1000, 3)

            unrun = len(reply.steps) - len(kept)
            needs_of = depends_on and [sorted(depends_on[index]) for index in sorted(depends_on)]
            asked = submissions.opening(
                origin,
                settings,
                parse_ms=parse_ms,
                message=f"{unrun} calls past TOOLQ_MAX_CALLS were not run" if unrun else None,
            ) | submissions.sealing(origin, reply, settings.max_calls, needs_of)
            asked |= stated(watched=self._watched)
            watched_until = time.monotonic() + _WAKE_UP_KEPT_S
            if not is_whole:
                # The whole reply may come again under the same key, and must then run.
                del asked["once"]
            if self._retracts_early_reads(planner.steps):
                asked["discard"] = True

            verdict, values = yield from self._send(asked, catalog, list(planner.steps.values()))
            if verdict == "ok":
                run_id, trace_id = values[0].decode(), values[1].decode()
                is_watched = self._watched and run_id == self._run_id
                return RunRef(run_id, trace_id, watched_until=watched_until if is_watched else 0)
            if verdict == "abandoned":
                self._run_id, self._started_early = mint_id(), {}
            catalog = yield from self._catalogs.read()

    def _retracts_early_reads(self, steps: dict[int, Step]) -> bool:
        if not self._started_early:
            return False
        halts_at_once = self.origin.stop_on_error and any(step.refusal for step in steps.values())
        return halts_at_once or any(steps.get(i) != step for i, step in self._started_early.items())

    def _send(self, asked: dict[str, Any], catalog: Catalog, steps: list[Step]) -> Flow[Answer]:
        """Returns "ok", "stale_catalog" or "abandoned", and raises for the other verdicts."""
        asked |= {
            "run_id": self._run_id,
            "catalog": catalog.version,
            "calls": submissions.calls_of(steps),
        }
        key = self.origin.idempotency_key
        while True:
            give_up_at = self._catalogs.redis_time_ms(
                time.monotonic() + self._settings.redis_timeout_s
            )
            try:
                answer: Answer = yield Call(
                    "submit", asked | {"give_up_at": give_up_at}, durable=True
                )
            except RedisUnavailable as error:
                raise RedisUnavailable(
                    f"{error} The run may have landed: submit it again with "
                    f"idempotency_key={key!r}, and it will exist exactly once.",
                    idempotency_key=key,
                ) from error.__cause__
            if answer.verdict in ("ok", "late"):
                self._catalogs.set_clock(answer.values[-1])
            if answer.verdict == "conflict":
                raise IdempotencyConflict(
                    f"idempotency_key={key!r} already made a run with different calls. "
                    "Use one key for each reply."
                )
            if answer.verdict == "backlog":
                raise Overloaded(
                    f"{answer.values[0]} calls are waiting already, and TOOLQ_MAX_BACKLOG is "
                    f"{self._settings.max_backlog}. Nothing ran. Add workers, or try again later."
                )
            if answer.verdict == "full" and not (yield from deliveries.sweep(make_room=True))[1]:
                raise Overloaded(
                    "Redis is at its maxmemory, with no old history left to drop. Nothing ran. "
                    "Raise maxmemory, or try again when accepted runs have finished."
                )
            if answer.verdict not in ("late", "full"):
                return answer


class StreamedSubmission(Submission):
    """Starts reads while the reply is still being written, and all else at its end."""

    _stream: providers.ReplyStream
    _planner: Planner

    def open(self) -> Flow[None]:
        catalog = yield from self._catalogs.read()
        self._stream = providers.ReplyStream(catalog.schemas, self._settings.limits)
        self._planner = Planner(catalog, self.origin.caller)

    def feed(self, chunk: object) -> Flow[str]:
        """Returns the prose that is newly safe to show."""
        if early := [step for call in self._stream.feed(chunk) if (step := self._if_early(call))]:
            asked = submissions.opening(self.origin, self._settings)
            asked["seal_within_ms"] = ms(self._settings.stream_within_s)
            yield from self._send(asked, self._planner.catalog, early)
        return self._stream.prose()

    def finish(self, *, broke_off: bool = False) -> Flow[RunRef]:
        reply = self._stream.finish(broke_off=broke_off)
        return self._complete(lambda _: reply, is_whole=self._stream.complete)

    def abandon(self) -> Flow[None]:
        if self._started_early:
            yield Call("cancel", stated(run_id=self._run_id))

    def _if_early(self, call: ParsedCall) -> Step | None:
        index = len(self._planner.steps)
        if index >= self._settings.max_calls:
            return None
        step = self._planner.add(index, call)
        if step.refusal or not step.spec or step.spec.effect != "read" or step.spec.needs_confirm:
            return None
        if any(earlier not in self._started_early for earlier in (*step.needs, *step.after)):
            return None
        self._started_early[index] = step
        return step
