import pytest

from tests.harness import step
from toolq import Caller


@pytest.fixture
def ask(fleet, caller):
    def call(tool="forecast", who=caller, conversation_id="c", **args):
        return fleet.run(step(tool, **args), caller=who, conversation_id=conversation_id)[0]

    return call


def test_an_omitted_sticky_argument_is_inherited_and_nothing_else(ask):
    assert ask(city="Beijing", unit="F", days=3).value == "Beijing F 3"
    assert ask(city="Shanghai").value == "Shanghai F 1"
    assert ask(city="Xi'an", unit=None).value == "Xi'an F 1"
    assert ask(city="Oslo", unit="C").value == "Oslo C 1"
    assert ask(city="Nowhere", unit="F").status == "error"
    assert ask(city="Rome").value == "Rome C 1"


def test_no_other_caller_or_conversation_inherits(ask, caller):
    ask(city="Beijing", unit="F")
    assert ask(city="Oslo", who=Caller(caller.id, tenant="elsewhere")).value == "Oslo C 1"
    assert ask(city="Oslo", conversation_id="other").value == "Oslo C 1"
    assert ask(city="Oslo", conversation_id=None).value == "Oslo C 1"


def test_preferences_fill_it_too_and_are_validated(fleet, ask, caller):
    def prefer(**changes):
        return fleet.orchestrator.preferences("c", changes, caller=caller)

    ask(city="Oslo", unit="C")
    assert prefer(unit="F", days=9) == prefer() == {"unit": "F", "days": 9}
    assert ask(city="Oslo").value == "Oslo F 1"
    prefer(unit="Kelvin")
    assert "unit came from earlier" in ask(city="Oslo").error
    assert prefer(unit=None) == {"days": 9}
    assert ask(city="Oslo").value == "Oslo C 1"


def test_an_inherited_value_is_shown_for_approval_and_then_stays(fleet, ask, caller):
    ask(city="Beijing", unit="F")
    run = fleet.submit(step("set_thermostat", degrees=70), caller=caller, conversation_id="c")
    (call,) = run.wait().calls
    assert call.arguments == {"degrees": 70, "unit": "F"}
    ask(city="Oslo", unit="C")
    run.approve(call.id)
    assert run.wait().calls[0].value == "70 F"
    asked = next(event for event in run.events() if event.kind == "approval_requested")
    assert (asked.arguments, asked.data) == (call.arguments, {"inherited": ["unit"]})
