import json

from agents import Agent, Runner, RunState, set_trace_processors
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from tests.integration.frameworks.chats import CLERK, Chat, Stop
from toolq.integrations.openai_agents import pending_call, toolq_tools

# Even a test that turns tracing on exports nothing.
set_trace_processors([])


def scripted(script):
    def respond(request):
        told = [item["output"] for item in request.input if "output" in item]
        calls = script.next_calls([tool.name for tool in request.tools], told)
        made = [function_call(name, arguments, call_id=id) for id, name, arguments in calls]
        return made or [assistant_message("done")]

    return ScriptedModel([ModelStep.respond(respond)] * 5)


class OpenAIChat(Chat):
    async def build(self, script):
        tools = await toolq_tools(self.orchestrator, **self.options)
        return Agent("Support", model=scripted(script), tools=tools)

    async def asay(self, script, saved=None, caller=CLERK):
        history = [*(json.loads(saved) if saved else ()), {"role": "user", "content": "Hello"}]
        return stop(script, await Runner.run(await self.build(script), history, context=caller))

    async def aresume(self, script, saved, approve, caller=CLERK):
        agent = await self.build(script)
        state = await RunState.from_string(agent, saved.decode(), context_override=caller)
        for item in state.get_interruptions():
            if approve:
                state.approve(item)
            else:
                state.reject(item, rejection_message="Too late")
        return stop(script, await Runner.run(agent, state))


def stop(script, result):
    if not result.interruptions:
        return Stop(script, json.dumps(result.to_input_list()).encode(), [], result.final_output)
    saved = result.to_state().to_string(context_serializer=lambda caller: {})
    calls = [pending_call(result.context_wrapper, item) for item in result.interruptions]
    return Stop(script, saved.encode(), [call and call.arguments for call in calls], None)


CHATS = {"openai_agents": OpenAIChat}
