import re

from tests.harness import ROOT
from tests.integration.agent.chats import calling
from tests.unit.providers.scripted_server import Turn

PAGE = (ROOT / "docs" / "agent.md").read_text("utf-8")
TOOLBOX, *BACKEND = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_pages_examples_run(new_fleet, server, tmp_path, monkeypatch, capsys):
    (tmp_path / "shop.py").write_text(TOOLBOX)
    fleet = new_fleet()
    fleet.start_workers("shop:tools", env={"PYTHONPATH": str(tmp_path)})
    for name, value in fleet.env().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    server.script(
        calling("refund", order_id="A1234", amount=25),
        Turn("I have refunded $25 for order A1234."),
        calling("find_order", order_id="A1234"),
        Turn("It is on its way."),
        calling("get_weather", city="Beijing", unit="fahrenheit"),
        Turn("68."),
        calling("get_weather", city="Shanghai"),
        Turn("68."),
    )

    names = {}
    exec("\n".join(BACKEND), names)
    names["orchestrator"].close()

    promised = re.findall(r"print\(.*\)  # (.*)", PAGE)
    streamed = ["[find_order: success]", "It is on its way."]
    assert capsys.readouterr().out.splitlines() == promised + streamed
