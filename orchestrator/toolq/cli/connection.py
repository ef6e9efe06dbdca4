"""The options by which a command finds Redis, and the orchestrator that they give."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from toolq.contract.errors import UsageError

if TYPE_CHECKING:
    from toolq import Orchestrator

RedisUrl = Annotated[
    str | None,
    typer.Option(help="By default TOOLQ_REDIS_URL, or else the `toolq dev` of this folder."),
]
Tools = Annotated[
    list[str] | None,
    typer.Option(
        "--tools",
        metavar="MODULE:TOOLBOX",
        help="With no Redis to be found, run this toolbox on a private one.",
    ),
]


@contextmanager
def connect(redis_url: str | None, tools: list[str] | None = None) -> Iterator["Orchestrator"]:
    from toolq import Orchestrator, Settings, local
    from toolq.embedded.discovery import NO_REDIS, find_dev_url

    if url := redis_url or Settings().redis_url or find_dev_url():
        with Orchestrator(url) as orchestrator:
            yield orchestrator
    elif tools:
        with local(*tools) as orchestrator:
            yield orchestrator
    else:
        raise UsageError(NO_REDIS)
