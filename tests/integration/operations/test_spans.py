import json
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace import TracerProvider

from tests.harness import Fleet, eventually, openai_reply, step

backend = TracerProvider().get_tracer("backend")


@pytest.fixture(scope="module")
def traced(redis_server, tmp_path_factory):
    fleet = Fleet(redis_server.url, tmp_path_factory.mktemp("spans"))
    exported = fleet.folder / "spans.jsonl"
    target = "tests.integration.operations.traced_tools:tools"
    fleet.start_workers(target, env={"SPANS_FILE": str(exported)})

    def spans(run, count):
        def exported_so_far():
            lines = exported.read_text().split("\n")[:-1]
            found = [json.loads(line) for line in lines if run.trace_id in line]
            return len(found) == count and {span["name"]: span for span in found}

        return eventually(exported_so_far)

    yield SimpleNamespace(fleet=fleet, spans=spans)
    fleet.close()


def test_a_call_is_a_genai_span_under_the_backends_own(traced):
    with backend.start_as_current_span("chat") as chat:
        reply = openai_reply(("echo", {"text": "private"}))
        run = traced.fleet.orchestrator.submit(reply, conversation_id="c1")
    assert run.trace_id == f"{chat.context.trace_id:032x}"
    span = traced.spans(run, 1)["execute_tool echo"]
    assert span["context"]["trace_id"] == f"0x{run.trace_id}"
    assert span["parent_id"] == f"0x{chat.context.span_id:016x}"
    assert span["status"] == {"status_code": "UNSET"}
    assert span["attributes"] == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "echo",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": "call_0",
        "gen_ai.conversation.id": "c1",
        "toolq.status": "success",
    }


@pytest.mark.parametrize("tool", ["query_async", "query_sync"])
def test_a_tools_own_spans_are_children_of_its_calls(traced, tool):
    with backend.start_as_current_span("chat"):
        run = traced.fleet.submit(step(tool))
    spans = traced.spans(run, 2)
    assert spans["SELECT"]["parent_id"] == spans[f"execute_tool {tool}"]["context"]["span_id"]


def test_a_failed_or_killed_call_ends_its_span_as_an_error_without_its_text(traced):
    with backend.start_as_current_span("chat"):
        run = traced.fleet.submit(step("crash", text="private"), step("hang"))
    spans = traced.spans(run, 2)
    assert {name: span["attributes"]["error.type"] for name, span in spans.items()} == {
        "execute_tool crash": "error",
        "execute_tool hang": "timeout",
    }
    assert all(span["status"] == {"status_code": "ERROR"} for span in spans.values())
    assert "private" not in json.dumps(spans)
