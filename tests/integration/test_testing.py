import re
import subprocess
import sys

import psutil
import pytest

import toolq
from tests.harness import ROOT, eventually
from toolq.testing import call, reply

PAGE = (ROOT / "docs" / "testing.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))

MORE_TOOLS = '''
import asyncio, os

@tools.tool(max_concurrency=1)
async def hold(forever: bool) -> int:
    """Take the only place."""
    await asyncio.sleep(3600 * forever)
    return os.getpid()

@tools.tool
async def explode() -> None:
    """Fail."""
    raise RuntimeError("the warehouse is on fire")
'''

MORE_TESTS = """
from pathlib import Path
from toolq import Orchestrator

def test_leaves_a_call_running(shop):
    run = shop.submit(reply(call("hold", forever=True)), trace_id="left")
    next(event for event in run.events() if event.kind == "started")

def test_finds_no_history_and_the_place_free(shop):
    assert (shop.runs(), shop.trace("left"), shop.settled()) == ([], [], [])
    with Orchestrator() as applications_own:
        (held,) = applications_own.submit(reply(call("hold", forever=False))).wait(30).calls
    Path("worker.pid").write_text(str(held.value))

def test_fails(shop):
    assert shop.submit(reply(call("explode"))).wait().calls[0].status == "success"
"""


def test_a_project_tests_its_tools_as_the_manual_shows(tmp_path):
    """Two of the manual's tests refund the same order, which only a forgotten history allows."""
    (tmp_path / "shop.py").write_text(EXAMPLES["shop.py"] + MORE_TOOLS)
    (tmp_path / "test_shop.py").write_text(EXAMPLES["test_shop.py"] + MORE_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 5 passed" in printed
    assert "FAILED test_shop.py::test_fails" in printed
    assert "the warehouse is on fire" in printed
    worker = int((tmp_path / "worker.pid").read_text())
    eventually(lambda: not psutil.pid_exists(worker))


@pytest.mark.parametrize(
    "format", ["openai", "openai_responses", "anthropic", "gemini", "ollama", "bedrock", "text"]
)
def test_a_reply_reads_back_as_it_was_built(format):
    built = reply(call("greet", name="Zoë"), call("wave"), text="Hello.", format=format)
    read = toolq.parse(built, [{"name": "greet"}, {"name": "wave"}])
    assert (read.format, read.text, read.broken) == (format, "Hello.", [])
    assert [(c.name, c.arguments) for c in read.calls] == [("greet", {"name": "Zoë"}), ("wave", {})]


def test_a_mistaken_reply_is_named():
    with pytest.raises(toolq.UsageError, match=r"Build each call with call\(\)"):
        reply("refund", {"amount": 5})
    with pytest.raises(toolq.UsageError, match="needs a call or some text"):
        reply()
