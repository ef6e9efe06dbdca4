"""Scores the case files in the folder that TOOLQ_PARSING_CASES names.

Each line has `tools`, `output`, the `calls` that it says and how many are `broken`.
"""

import json
import os
from pathlib import Path

import pytest

from toolq.providers import parse

FOLDER = os.environ.get("TOOLQ_PARSING_CASES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="TOOLQ_PARSING_CASES is not set")


def canonical(name, arguments):
    return json.dumps([name, arguments], sort_keys=True)


def test_the_folder_has_case_files():
    assert list(Path(FOLDER).glob("*.jsonl"))


@pytest.mark.parametrize(
    "path", sorted(Path(FOLDER).glob("*.jsonl")) if FOLDER else [], ids=lambda path: path.name
)
def test_cases_are_read_exactly_and_no_call_is_made_up(path):
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    cases = [json.loads(line) for line in lines if line.strip()]
    misread, made_up = [], []
    for number, case in enumerate(cases, 1):
        reply = parse(case["output"], case["tools"])
        found = [canonical(call.name, call.arguments) for call in reply.calls]
        said = [canonical(call["name"], call["arguments"]) for call in case["calls"]]
        if found != said or len(reply.broken) != case["broken"]:
            misread.append(case.get("id", number))
        if any(found.count(call) > said.count(call) for call in found):
            made_up.append(case.get("id", number))
    print(f"{path.name}: {len(cases) - len(misread)} of {len(cases)} read exactly")
    assert made_up == []
    # Unedited model output holds a few replies that have no one right reading.
    allowed = len(cases) // 100 if path.name.startswith("real") else 0
    assert len(misread) <= allowed, misread
