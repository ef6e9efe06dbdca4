import datetime as dt
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from toolq import Toolbox
from toolq.contract.validation import InvalidArguments


class Item(BaseModel):
    sku: str
    count: int = 1


class Notes(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)
    on: dt.date | None = None


def order(
    name: str,
    amount: float = 1,
    gift: bool = False,
    size: Literal["s", "m"] = "m",
    remark: str = "none",
    limit: int | None = 5,
    items: list[Item] = (),
): ...


def validator(function, **options):
    tools = Toolbox("test")
    tools.register(function, name="tool", **options)
    return tools.contracts["tool"].validator


HINTED = validator(order)


@pytest.fixture(params=["hints", "dict schema"])
def validate(request):
    chosen = HINTED if request.param == "hints" else validator(order, parameters=HINTED.schema)
    return lambda **arguments: chosen.dump(chosen.validate({"name": "Ann", **arguments}))


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        ("limit", "5", 5),
        ("amount", "2.5", 2.5),
        ("amount", 0, 0),
        ("gift", "true", True),
        ("gift", False, False),
        ("amount", "", 1),
        ("amount", None, 1),
        ("size", " ", "m"),
        ("remark", None, "none"),
        ("remark", "", ""),
        ("limit", None, None),
        ("limit", "", 5),
        ("limit", 2**70, 2**70),
        ("items", [{"sku": "a", "count": None}], [{"sku": "a", "count": 1}]),
    ],
)
def test_arguments_are_read_as_the_model_meant_them(validate, name, written, read):
    assert validate(**{name: written})[name] == read


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"name": "  "}, "name"),
        ({"name": None}, "name"),
        ({"amount": True}, "amount"),
        ({"amount": "NaN"}, "amount"),
        ({"amount": "1e999"}, "amount"),
        ({"amount": "1,000"}, "amount"),
        ({"limit": 1.5}, "limit"),
        ({"size": "xl"}, "size"),
        ({"colour": "red"}, "colour"),
        ({"items": [{"sku": "a", "cuont": 9}]}, "items[0].cuont"),
        ({"items": [{}]}, "items[0].sku"),
    ],
)
def test_a_bad_argument_is_named(validate, arguments, field):
    with pytest.raises(InvalidArguments) as raised:
        validate(**arguments)
    assert str(raised.value).startswith(f"{field}: ")


def test_a_tool_can_welcome_blanks_extras_and_be_strict():
    def note(text: Annotated[str, Field(min_length=0)], notes: Notes, price: Decimal): ...

    read = validator(note).validate(
        {"text": "", "notes": {"on": "2026-01-02", "x": 1}, "price": 19.99}
    )
    assert read == {
        "text": "",
        "notes": Notes(on=dt.date(2026, 1, 2), x=1),
        "price": Decimal("19.99"),
    }
