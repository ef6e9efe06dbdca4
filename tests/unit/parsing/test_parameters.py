"""Values in XML-like syntaxes, which take their type from the schema."""

import pytest

from tests.unit.parsing.reading import read, steps
from tests.unit.parsing.writers import WRITERS, invoke, qwen

INTEGER = {"type": "integer"}
TEXT_OR_NULL = {"anyOf": [{"type": "string"}, {"type": "null"}]}


@pytest.mark.parametrize(
    ("declared", "written", "value"),
    [
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, ' "12" \n', ' "12" \n'),
        ({"type": "boolean"}, "False", False),
        ({"type": "array"}, "['a', None,]", ["a", None]),
        ({"enum": [1, 2]}, "2", 2),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"$ref": "#/$defs/Loop"}, "7", 7),
        (TEXT_OR_NULL, "null", None),
        (TEXT_OR_NULL, "None", "None"),
        (TEXT_OR_NULL, "12", "12"),
        ({"type": ["string", "integer"]}, "+44", "+44"),
        (INTEGER, "{step_0.result.total}", "{step_0.result.total}"),
        ({"type": "object"}, "{step_0.result}", "{step_0.result}"),
        (INTEGER, "1,000", "1,000"),
        (INTEGER, "10 // 2", "10 // 2"),
        (INTEGER, "0420", "0420"),
        ({}, "[1]", [1]),
        ({}, "NaN", "NaN"),
        ({}, "[draft", "[draft"),
    ],
)
def test_the_schema_decides_the_type(declared, written, value):
    loop = {"anyOf": [INTEGER, {"$ref": "#/$defs/Loop"}]}
    schemas = {"f": {"properties": {"x": declared}, "$defs": {"Loop": loop}}}
    assert repr(steps(read(qwen("f", {"x": written}), schemas))) == repr([("f", {"x": value})])


@pytest.mark.parametrize("syntax", ["qwen3_xml", "invoke_xml", "glm47", "deepseek_dsml"])
@pytest.mark.parametrize(
    "text",
    [
        "close it with </parameter> or </arg_value>, then stop",
        "<think>\n</function>\nmore</tool_call>",
        f"like this:\n{qwen('refund', {'order': 'A7'})}\nor\n{invoke('refund', {'order': 'A7'})}!",
    ],
)
def test_a_value_may_quote_markup(syntax, text):
    assert steps(read(WRITERS[syntax]([("note", {"text": text})]))) == [("note", {"text": text})]
