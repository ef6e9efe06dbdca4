"""The Celery message that tells a worker of a queued call. It holds ids and the tool's name."""

import base64
import json
from typing import Any, NamedTuple

TASK_NAME = "toolq.call"

_NO_ARGUMENTS = [[], {}, {"callbacks": None, "errbacks": None, "chain": None, "chord": None}]

# Celery's message protocol 2, as kombu frames it for Redis. Lua's `ring` fills in each $name.
TEMPLATE = (
    json.dumps(
        {
            "body": base64.b64encode(json.dumps(_NO_ARGUMENTS).encode()).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": {
                "lang": "py",
                "task": TASK_NAME,
                "id": "$id",
                "shadow": "$tool",
                "number": "$number",
                "trace_id": "$trace",
            },
            "properties": {
                "delivery_info": {"exchange": "", "routing_key": "$queue"},
                "body_encoding": "base64",
                "delivery_tag": "$id",
            },
        },
        separators=(",", ":"),
    )
    .replace('"$number"', "$number")
    .replace('"$trace"', "$trace")
)


class Doorbell(NamedTuple):
    task_id: str
    """Is "<run id>.<index>.<ring>": Flower is confused by two messages with one id."""
    tool: str
    trace_id: str
    lane: str

    @classmethod
    def from_message(cls, headers: dict[str, Any], queue: str) -> "Doorbell":
        return cls(headers["id"], headers["shadow"], headers["trace_id"], queue.rpartition(":")[2])

    def unrung(self, ref: str, tool: str) -> "Doorbell":
        """For another call of this run and lane, which was never put in the queue."""
        return self._replace(task_id=f"{ref}.0", tool=tool)

    @property
    def is_unrung(self) -> bool:
        return self.task_id.endswith(".0")

    @property
    def ref(self) -> str:
        return self.task_id.rpartition(".")[0]


def call_of_task(task_id: str) -> tuple[str, int] | None:
    """The run id and index behind a Celery task id, if it is one of ours."""
    parts = task_id.split(".")
    return (parts[0], int(parts[1])) if len(parts) == 3 and parts[1].isdecimal() else None
