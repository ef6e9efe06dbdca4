"""What a call costs Redis, and what two million a day need.

    python -m tests.benchmarks.sizing

Each shape of work is done twice: once keeping its runs, and once letting them expire, which leaves
the traces.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from tests.harness import Fleet, RedisServer, eventually, openai_reply
from toolq import Caller
from toolq.embedded.redis_server import DURABLE

TOOLS = "tests.benchmarks.slot_tools"
CALLS, CALLS_A_DAY = 3000, 2_000_000
# Calls in a reply, and bytes in a result.
SHAPES = ((1, 200), (3, 200), (1, 2000), (1, 20_000))
SHORT_RETENTION_S = 5
REPLIES_AT_ONCE, REPLIES_A_CONVERSATION = 20, 5


def converse(fleet, calls, calls_a_reply, result_bytes):
    """Each reply has a caller, a conversation and a trace, as a chatbot's would."""
    arguments = {"query": "where is the kettle that I ordered last week?", "size": result_bytes}
    reply = openai_reply(*[("look_up", arguments)] * calls_a_reply)
    for first in range(0, calls // calls_a_reply, REPLIES_AT_ONCE):
        talks = (n // REPLIES_A_CONVERSATION for n in range(first, first + REPLIES_AT_ONCE))
        runs = [
            fleet.orchestrator.submit(
                reply, caller=Caller(id=f"u{talk}"), conversation_id=f"c{talk}"
            )
            for talk in talks
        ]
        assert all(call.status == "success" for run in runs for call in run.wait(60).calls)


def usage(redis):
    info = redis.client.info()
    buffers = ("mem_clients_normal", "mem_aof_buffer")
    return {
        "memory": info["used_memory"] - sum(info[name] for name in buffers),
        "cpu_s": info["used_cpu_user"] + info["used_cpu_sys"],
        "log": info["aof_current_size"],
    }


def measure(shape, *, keep_runs):
    """What one call adds to each figure of `usage`."""
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder), *DURABLE, "--auto-aof-rewrite-percentage", "0")
        retention = {} if keep_runs else {"run_retention_s": SHORT_RETENTION_S}
        with closing(Fleet(redis.url, Path(folder), **retention)) as fleet:
            fleet.start_workers(TOOLS)

            def usage_after(calls):
                converse(fleet, calls, *shape)
                if not keep_runs:
                    # The sweep removes the list of runs with its last entry.
                    eventually(lambda: not redis.client.exists(f"{fleet.settings.prefix}:runs"))
                return usage(redis)

            # Redis allocates for each script and command when it first meets it.
            before, after = usage_after(60), usage_after(CALLS)
        redis.kill()
    return {name: (after[name] - before[name]) / CALLS for name in before}


def main():
    print("calls/reply  result B  run B  trace B  CPU ms  log B  GB: default  1 h + 1 day")
    for shape in SHAPES:
        whole, trace = measure(shape, keep_runs=True), measure(shape, keep_runs=False)["memory"]
        run, cpu_s, log = whole["memory"] - trace, whole["cpu_s"], whole["log"]
        default, short = (
            CALLS_A_DAY * (run * run_days + trace * trace_days) / 1e9
            for run_days, trace_days in ((1, 7), (1 / 24, 1))
        )
        print(
            f"{shape[0]:11} {shape[1]:9} {run:6.0f} {trace:8.0f} {cpu_s * 1000:7.2f} {log:6.0f} "
            f"{default:12.1f} {short:12.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
