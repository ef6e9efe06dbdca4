"""Tool calls out of a model's text, in any known syntax, whole or as it streams.

Punctuation is repaired and content never is: a call that is cut off or ambiguous is broken.
"""

from toolq.parsing.arguments import parse_arguments
from toolq.parsing.problems import Unreadable
from toolq.parsing.text import TextStream, parse_text

__all__ = ["TextStream", "Unreadable", "parse_arguments", "parse_text"]
