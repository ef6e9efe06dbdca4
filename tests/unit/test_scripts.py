"""The assembly of the Lua scripts, where a fault would show only when a rare branch runs."""

import re

import pytest

from tests.harness import ROOT
from toolq.store.scripts import scripts

LIBRARY = (ROOT / "orchestrator" / "toolq" / "store" / "lua" / "lib").glob("*.lua")
FUNCTIONS = {name for file in LIBRARY for name in re.findall(r"function (\w+)", file.read_text())}


@pytest.mark.parametrize("name", sorted(scripts()))
def test_a_script_reaches_the_library_only_through_its_table(name):
    code = re.sub(r"""--.*|\[\[.*?\]\]|"[^"\n]*"|'[^'\n]*'""", "", scripts()[name].source.decode())
    fields = set(re.findall(r"^(\w+) = function", code, re.MULTILINE))
    variables = set(re.findall(r"(?<![\w.])\w+\b(?! =[^=])", code))
    assert "commit" in fields
    assert set(re.findall(r"\blib\.(\w+)", code)) == fields
    assert variables & FUNCTIONS == set()
