"""Turning a model's arguments into a tool's: one validator for type hints, one for dict schemas."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from toolq.contract.encoding import to_json
from toolq.contract.signatures import SchemaForModels, Signature, build_adapter
from toolq.contract.tidying import tidy
from toolq.contract.values import reveal

_MOST_PROBLEMS = 20


class InvalidArguments(Exception):
    """Names each field at fault. It never quotes a value, which might be a secret."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        listed = [f"{field[:200]}: {problem}" for field, problem in problems.items()]
        if len(listed) > _MOST_PROBLEMS:
            listed[_MOST_PROBLEMS:] = [f"and {len(listed) - _MOST_PROBLEMS} more"]
        super().__init__("; ".join(listed))


class Validator(ABC):
    schema: dict[str, Any]

    @abstractmethod
    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The tool's keyword arguments. Raises InvalidArguments."""

    @abstractmethod
    def dump(self, validated: dict[str, Any]) -> dict[str, Any]:
        """The validated arguments as JSON data, secrets included."""


class HintValidator(Validator):
    def __init__(self, signature: Signature) -> None:
        self._adapter = build_adapter(signature)
        self.schema = self._adapter.json_schema(schema_generator=SchemaForModels)
        self._has_secrets = "writeOnly" in str(self.schema)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        tidied, problems = tidy(arguments, self.schema, coerce=False)
        try:
            # As JSON, so that even a strict model takes a date from a string.
            validated = self._adapter.validate_json(to_json(tidied))
        except ValidationError as error:
            for found in error.errors(include_url=False, include_input=False):
                problems.setdefault(_path(found["loc"]), found["msg"])
        if problems:
            raise InvalidArguments(problems)
        return validated

    def dump(self, validated: dict[str, Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"by_alias": True, "round_trip": True, "warnings": False}
        dumped: dict[str, Any] = self._adapter.dump_python(validated, mode="json", **options)
        if self._has_secrets:
            dumped = reveal(dumped, self._adapter.dump_python(validated, **options))
        return dumped


class SchemaValidator(Validator):
    def __init__(self, schema: Mapping[str, Any]) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        self.schema = {"type": "object", "properties": {}, **copy.deepcopy(dict(schema))}
        kind = validators.validator_for(self.schema, default=Draft202012Validator)
        try:
            kind.check_schema(self.schema)
        except SchemaError as error:
            raise ValueError(
                f"parameters is not a JSON Schema, at {error.json_path}: {error.message}"
            ) from error
        if self.schema["type"] != "object" or self.schema.keys() & {"oneOf", "anyOf", "allOf"}:
            raise ValueError(
                "parameters must be of type 'object', with no oneOf, anyOf or allOf at the top"
            )
        # An empty registry, so that a remote $ref is never fetched.
        self._validator = kind(self.schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        tidied, problems = tidy(arguments, self.schema, coerce=True)
        errors: Iterable[Any] = self._validator.iter_errors(tidied)
        for error in errors:
            path = list(error.absolute_path)
            if error.validator == "required":
                for name in error.validator_value:
                    if name not in error.instance:
                        problems.setdefault(_path([*path, name]), "Field required")
            elif not (error.instance is None and _is_default(error.schema)):
                rule = to_json({error.validator: error.validator_value}).decode()
                problems.setdefault(_path(path), f"must satisfy {rule[:300]}")
        if problems:
            raise InvalidArguments(problems)
        return copy.deepcopy(tidied)

    def dump(self, validated: dict[str, Any]) -> dict[str, Any]:
        return copy.deepcopy(validated)


def _is_default(schema: Any) -> bool:
    """Many hand-written schemas give a string the default null."""
    return isinstance(schema, Mapping) and schema.get("default", ...) is None


def _path(parts: Iterable[str | int]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    return path.removeprefix(".") or "arguments"
