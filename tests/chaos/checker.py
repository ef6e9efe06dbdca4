"""Holds the tools' ledger against the results and the audit log. It imports nothing of toolq's."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

UNANSWERED = "calls unanswered"
REPEATED = "writes repeated"
RAN_ANYWAY = "effects from a call reported as not run"
CHANGED = "results that changed"
UNFOUNDED = "successes that the ledger does not back"
UNAPPROVED = "effects without approval"
OUT_OF_ORDER = "effects without the results that they needed"
MISLOGGED = "calls that the audit log misstates"

RULES = (UNANSWERED, REPEATED, RAN_ANYWAY, CHANGED, UNFOUNDED, UNAPPROVED, OUT_OF_ORDER, MISLOGGED)


class Step(NamedTuple):
    tool: str
    args: dict
    needs: list[int]
    approve: bool = True

    @property
    def kind(self):
        return self.tool.removesuffix("_sync")


class Answer(NamedTuple):
    status: str
    value: object
    unknown: bool


class Logged(NamedTuple):
    kind: str
    step: int | None
    status: str | None
    reason: str | None


@dataclass(slots=True)
class Record:
    """One run: what was asked, what its waiter was told, and what Redis said some time later."""

    name: str
    steps: list[Step]
    cancel_after_s: float | None = None
    run_id: str | None = None
    answers: list[Answer] = field(default_factory=list)
    later_answers: list[Answer] = field(default_factory=list)
    log: list[Logged] = field(default_factory=list)


def check(records, entries):
    """Returns the calls that break each rule, for the rules that any call breaks."""
    entries_of = defaultdict(list)
    for entry in entries:
        entries_of[entry.tag].append(entry)
    broken, calls_of = defaultdict(list), defaultdict(list)

    for record in records:
        for index, step in enumerate(record.steps):
            if not record.answers:
                broken[UNANSWERED].append(f"{record.name} step {index}")
                continue
            calls_of[step.args["tag"]].append((record, index))
            for rule in _check_answer(record, index, entries_of[step.args["tag"]]):
                broken[rule].append(f"{record.name} step {index}")

    for tag, calls in calls_of.items():
        starts = [entry for entry in entries_of[tag] if entry.what == "start"]
        for rule in _check_effects(calls, starts):
            broken[rule].append(tag)
    return dict(broken)


def _check_answer(record, index, entries):
    answer = record.answers[index]
    if record.later_answers[index] != answer:
        yield CHANGED
    if answer.status == "success" and answer.value not in (
        entry.nonce for entry in entries if entry.what == "end"
    ):
        yield UNFOUNDED
    settled = [e.status for e in record.log if (e.kind, e.step) == ("settled", index)]
    kinds = Counter(event.kind for event in record.log)
    if settled != [answer.status] or (kinds["submitted"], kinds["finished"]) != (1, 1):
        yield MISLOGGED


def _check_effects(calls, starts):
    """`calls` share one tag: there are several only for a deduplicated action."""
    record, index = calls[0]
    step = record.steps[index]
    if step.kind == "read" or not starts:
        return
    if step.kind != "upsert" and len(starts) > 1:
        yield REPEATED
    if not any(_admits_running(r.steps[i], r.answers[i]) for r, i in calls):
        yield RAN_ANYWAY
    if not any((e.kind, e.step) == ("started", i) for r, i in calls for e in r.log):
        yield MISLOGGED
    if step.kind == "refund" and not step.approve:
        yield UNAPPROVED
    if "given" in step.args:
        needed = [record.answers[earlier] for earlier in step.needs]
        values = [answer.value for answer in needed if answer.status == "success"]
        if len(values) < len(needed) or any(start.given != values for start in starts):
            yield OUT_OF_ORDER


def _admits_running(step, answer):
    refused = answer.status == "error" and step.args.get("refuse")
    return answer.status == "success" or answer.unknown or refused
