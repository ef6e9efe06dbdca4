"""The tools that the real model is given."""

from typing import Literal

from toolq import Toolbox, ToolError

tools = Toolbox("desk")

CELSIUS = {"beijing": 20, "shanghai": 25, "paris": 15, "oslo": 5, "北京": 20}
ORDERS = {"A1234": "shipped", "B5678": "delayed"}


@tools.tool(effect="read", sticky=["unit"])
async def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> str:
    """Get the current weather in a city."""
    if (degrees := CELSIUS.get(city.lower())) is None:
        raise ToolError(f"There is no weather station in {city}.")
    return f"sunny, {degrees if unit == 'celsius' else degrees * 9 // 5 + 32} degrees {unit}"


@tools.tool(effect="read")
async def find_order(order_id: str) -> dict:
    """Look up the status of an order."""
    if order_id not in ORDERS:
        raise ToolError(f"Order {order_id} was not found.")
    return {"status": ORDERS[order_id]}


@tools.tool(needs_confirm=True)
async def refund(order_id: str, amount: float) -> str:
    """Refund money for an order."""
    return f"Refunded {amount:g} dollars. The receipt is R-77."
