"""Shorthand for what a reply was read as."""

from tests.unit.parsing.writers import SCHEMAS
from toolq.parsing import TextStream, parse_text


def read(text, schemas=SCHEMAS, **options):
    """Parse a text, checking that a stream of single characters comes to the same."""
    reply = parse_text(text, schemas, **options)
    stream = TextStream(schemas)
    for char in text:
        stream.feed(char)
    assert stream.finish(**options) == reply
    return reply


def steps(reply):
    """A good step is (name, arguments), and a broken one is its name."""
    return [step.name if step.problem else (step.name, step.arguments) for step in reply.steps]
