"""Finding one's way in a JSON Schema."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = Mapping[str, Any]

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_DEEPEST = 16


def branches(schema: object, root: Schema, depth: int = 0) -> list[Schema]:
    """Every plain schema that may apply where `schema` stands: it, its `$ref`, its unions."""
    if not isinstance(schema, Mapping) or depth > _DEEPEST:
        return []
    found = [schema]
    if isinstance(ref := schema.get("$ref"), str):
        found += branches(_follow(ref, root), root, depth + 1)
    for combinator in _COMBINATORS:
        for member in schema.get(combinator, ()):
            found += branches(member, root, depth + 1)
    return found


def for_key(schemas: list[Schema], key: str, root: Schema) -> list[Schema]:
    return [
        branch
        for schema in schemas
        for branch in branches(
            schema.get("properties", {}).get(key, schema.get("additionalProperties")), root
        )
    ]


def for_item(schemas: list[Schema], position: int, root: Schema) -> list[Schema]:
    found = []
    for schema in schemas:
        leading = schema.get("prefixItems", ())
        found += branches(
            leading[position] if position < len(leading) else schema.get("items"), root
        )
    return found


def types_of(schemas: list[Schema]) -> set[str]:
    """The JSON types that the schemas name. Empty when they name none."""
    types: set[str] = set()
    for schema in schemas:
        named = schema.get("type", ())
        types.update([named] if isinstance(named, str) else named)
    return types


def _follow(ref: str, root: Schema) -> object:
    target: object = root
    for part in ref.split("/")[1:]:
        if not isinstance(target, Mapping):
            return None
        target = target.get(part.replace("~1", "/").replace("~0", "~"))
    return target
