import ast
import asyncio
import re

import pytest

from tests.harness import ROOT
from tests.integration.frameworks.chats import FRAMEWORKS, Script, call, driver

PAGE = (ROOT / "docs" / "frameworks.md").read_text("utf-8")
EXAMPLES = dict(zip(FRAMEWORKS, re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), strict=True))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_example_runs_and_its_assertions_hold(framework, shop, monkeypatch):
    monkeypatch.setenv("TOOLQ_REDIS_URL", shop.settings.redis_url)
    monkeypatch.setenv("TOOLQ_PREFIX", shop.settings.prefix)
    model = driver(framework).scripted(Script([[call("refund", order_id="A-7", amount=20)]]))
    code = compile(EXAMPLES[framework], "frameworks.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if coroutine := eval(code, {"model": model}):
        asyncio.run(coroutine)
