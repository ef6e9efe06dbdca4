"""From a user's words to tools: `Rules` with no model, `Router` ahead of one."""

from toolq.routing.arguments import Argument
from toolq.routing.embedders import EmbeddingError, EmbeddingsEndpoint
from toolq.routing.match import Match
from toolq.routing.outcomes import NoMatch, Question, Ready
from toolq.routing.router import Router
from toolq.routing.rule import Rule
from toolq.routing.rules import Rules

__all__ = [
    "Argument",
    "EmbeddingError",
    "EmbeddingsEndpoint",
    "Match",
    "NoMatch",
    "Question",
    "Ready",
    "Router",
    "Rule",
    "Rules",
]
