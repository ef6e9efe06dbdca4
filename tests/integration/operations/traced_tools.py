"""The toolbox of a team that uses OpenTelemetry. Each span is a line of JSON in SPANS_FILE."""

import os
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.integration.operations.tools import tools

exporter = ConsoleSpanExporter(
    out=Path(os.environ["SPANS_FILE"]).open("a"),  # noqa: SIM115
    formatter=lambda span: span.to_json(indent=None) + "\n",
)
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)


@tools.tool
async def query_async() -> None:
    """Make a span, as an instrumented client would."""
    trace.get_tracer("shop").start_span("SELECT").end()


@tools.tool
def query_sync() -> None:
    """Make a span, as an instrumented client would."""
    trace.get_tracer("shop").start_span("SELECT").end()
