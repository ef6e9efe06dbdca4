"""What a user waits for: a scripted model with realistic timing, and tools of 200 to 800 ms."""

import json
import time
from statistics import median

from tests.benchmarks.contenders import BOX
from tests.benchmarks.measuring import print_table, timed_ms
from tests.harness import Fleet

FIRST_TOKEN_S, TOKEN_S, CHARS_A_TOKEN = 0.3, 1 / 80, 4
# Each tool's seconds, and the step that it needs.
CALLS = [(0.8, None), (0.2, None), (0.5, None), (0.3, 1)]


def _written(seconds, after):
    arguments = {"seconds": seconds} | (
        {} if after is None else {"after": f"{{step_{after}.result}}"}
    )
    return f"<tool_call>{json.dumps({'name': 'nap', 'arguments': arguments})}</tool_call>"


def _writing_s(text):
    return len(text) / CHARS_A_TOKEN * TOKEN_S


def _model(text):
    began = time.monotonic()
    for start in range(0, len(text), CHARS_A_TOKEN):
        end = start + CHARS_A_TOKEN
        time.sleep(max(0, began + FIRST_TOKEN_S + _writing_s(text[:end]) - time.monotonic()))
        yield text[start:end]


def _critical_path_s(starts):
    ends = []
    for (seconds, after), start in zip(CALLS, starts, strict=True):
        ends.append(max(start, 0 if after is None else ends[after]) + seconds)
    return max(ends)


def measure(url, folder):
    fleet = Fleet(url, folder)
    fleet.start_workers(BOX)
    orchestrator = fleet.orchestrator
    texts = [_written(*call) for call in CALLS]
    alone = [_written(seconds, None) for seconds, _ in CALLS]
    written_at = [FIRST_TOKEN_S + _writing_s("".join(texts[: n + 1])) for n in range(len(texts))]

    def succeeds(run):
        return all(call.status == "success" for call in run.wait().calls)

    ways = {
        "One call a round": (
            lambda: all(succeeds(orchestrator.submit("".join(_model(text)))) for text in alone),
            sum(FIRST_TOKEN_S + _writing_s(text) for text in alone) + sum(s for s, _ in CALLS),
        ),
        "One reply, with a reference": (
            lambda: succeeds(orchestrator.submit("".join(_model("".join(texts))))),
            _critical_path_s([written_at[-1]] * len(CALLS)),
        ),
        "The same, streamed": (
            lambda: succeeds(orchestrator.submit_stream(_model("".join(texts)))),
            # A call is complete at its last brace, before its closing tag.
            _critical_path_s([at - _writing_s("</tool_call>") for at in written_at]),
        ),
    }
    rows = [
        [
            name,
            f"{median(timed_ms(work, expect=True) for _ in range(3)):.0f}",
            f"{ideal_s * 1000:.0f}",
        ]
        for name, (work, ideal_s) in ways.items()
    ]
    fleet.close()
    print_table("What the user feels: ms", ["", "Measured", "Critical path"], rows)
