import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[3] / "docs" / "routing.md"
RULES, RETRIEVAL = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("example", [RULES, RETRIEVAL], ids=["rules", "retrieval"])
def test_an_example_runs_and_its_assertions_hold(example):
    exec(example, {})
