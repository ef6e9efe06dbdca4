"""Run an LLM's tool calls on Celery workers: validated, ordered, timed, retried and audited."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolq.agent import Agent as Agent
    from toolq.agent import AnthropicModel as AnthropicModel
    from toolq.agent import AsyncAgent as AsyncAgent
    from toolq.agent import FunctionModel as FunctionModel
    from toolq.agent import OpenAIModel as OpenAIModel
    from toolq.agent import Turn as Turn
    from toolq.client.async_orchestrator import AsyncOrchestrator as AsyncOrchestrator
    from toolq.client.orchestrator import Orchestrator as Orchestrator
    from toolq.client.results import RunResult as RunResult
    from toolq.client.runs import AsyncRun as AsyncRun
    from toolq.client.runs import Run as Run
    from toolq.contract.caller import Caller as Caller
    from toolq.contract.calls import CallResult as CallResult
    from toolq.contract.calls import Status as Status
    from toolq.contract.context import Context as Context
    from toolq.contract.errors import CallNotFound as CallNotFound
    from toolq.contract.errors import ContractError as ContractError
    from toolq.contract.errors import EmptyCatalog as EmptyCatalog
    from toolq.contract.errors import IdempotencyConflict as IdempotencyConflict
    from toolq.contract.errors import LimitExceeded as LimitExceeded
    from toolq.contract.errors import NewerFormat as NewerFormat
    from toolq.contract.errors import Overloaded as Overloaded
    from toolq.contract.errors import PlanError as PlanError
    from toolq.contract.errors import RedisUnavailable as RedisUnavailable
    from toolq.contract.errors import RunNotFound as RunNotFound
    from toolq.contract.errors import StartupError as StartupError
    from toolq.contract.errors import ToolError as ToolError
    from toolq.contract.errors import ToolqError as ToolqError
    from toolq.contract.errors import TransientError as TransientError
    from toolq.contract.errors import UsageError as UsageError
    from toolq.contract.events import Event as Event
    from toolq.contract.media import Html as Html
    from toolq.contract.media import Image as Image
    from toolq.contract.policies import LAST_CACHED as LAST_CACHED
    from toolq.contract.policies import Breaker as Breaker
    from toolq.contract.policies import RateLimit as RateLimit
    from toolq.contract.secrets import NotSensitive as NotSensitive
    from toolq.contract.secrets import Sensitive as Sensitive
    from toolq.contract.toolbox import Toolbox as Toolbox
    from toolq.contract.tools import Tool as Tool
    from toolq.embedded.stack import local as local
    from toolq.providers import parse as parse
    from toolq.settings import Settings as Settings
else:
    # Loaded on first use: a tool's author does not pay for the client, nor a backend for the rest.
    _EXPORTS = {
        "agent": "Agent AnthropicModel AsyncAgent FunctionModel OpenAIModel Turn",
        "client.async_orchestrator": "AsyncOrchestrator",
        "client.orchestrator": "Orchestrator",
        "client.results": "RunResult",
        "client.runs": "AsyncRun Run",
        "contract.caller": "Caller",
        "contract.calls": "CallResult Status",
        "contract.context": "Context",
        "contract.errors": "CallNotFound ContractError EmptyCatalog IdempotencyConflict "
        "LimitExceeded NewerFormat Overloaded PlanError RedisUnavailable RunNotFound "
        "StartupError ToolError ToolqError TransientError UsageError",
        "contract.events": "Event",
        "contract.media": "Html Image",
        "contract.policies": "LAST_CACHED Breaker RateLimit",
        "contract.secrets": "NotSensitive Sensitive",
        "contract.toolbox": "Toolbox",
        "contract.tools": "Tool",
        "embedded.stack": "local",
        "providers": "parse",
        "settings": "Settings",
    }
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'toolq' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"toolq.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
