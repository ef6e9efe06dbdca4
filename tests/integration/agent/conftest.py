import asyncio

import pytest

from tests.harness import Fleet
from tests.integration.agent.chats import TOOLS, Chat, Order, sdk_model
from tests.unit.providers.scripted_server import ScriptedServer
from toolq.agent import Agent, AsyncAgent


@pytest.fixture(scope="session")
def shop(redis_server, tmp_path_factory):
    fleet = Fleet(redis_server.url, tmp_path_factory.mktemp("agent"))
    fleet.start_workers(TOOLS, env={"SHOP_LEDGER": str(fleet.folder)})
    yield fleet
    fleet.close()


@pytest.fixture
def order(shop):
    return Order(shop.folder)


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server
    assert server.refusals == []


@pytest.fixture
def api():
    return "openai"


@pytest.fixture
def awaited():
    return False


@pytest.fixture
def new_chat(shop, server, api, awaited):
    """Parametrize `api` and `awaited` to change the SDK and the agent."""
    orchestrator = shop.async_orchestrator() if awaited else shop.orchestrator

    def make(model=None, sdk=None, turns=None, format=api, **options):
        model = model or sdk_model(api, server.url, awaited, **(sdk or {}))
        agent = (AsyncAgent if awaited else Agent)(orchestrator, model, **options)
        return Chat(agent, runner if awaited else None, format, **(turns or {}))

    with asyncio.Runner() as runner:
        yield make
        if awaited:
            runner.run(orchestrator.close())


@pytest.fixture
def chat(new_chat):
    return new_chat()


@pytest.fixture
def approve(shop):
    def decide(call):
        run = shop.orchestrator.get_run(call.run_id)
        run.approve(call.id, by="sam", revision=call.revision)
        return run

    return decide
