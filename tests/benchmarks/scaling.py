"""Four workers against one, on work that is bound by slots and not by cores.

    python -m tests.benchmarks.scaling

Exits with 1 when four do less than 3.6 times the work of one.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from tests.harness import Fleet, RedisServer, step
from toolq.embedded.redis_server import DURABLE

TOOLS = "tests.benchmarks.slot_tools"
SLOTS, CALL_S, CALLS, ROUNDS = 8, 2, 96, 3
MARK = 3.6


def calls_a_second(fleet, tool, calls):
    began = time.perf_counter()
    result = fleet.submit(*[step(tool, seconds=CALL_S)] * calls).wait(120)
    elapsed_s = time.perf_counter() - began
    assert [call.status for call in result.calls] == ["success"] * calls
    return calls / elapsed_s


def measure(fleet, tool):
    # The first round starts the processes.
    calls_a_second(fleet, tool, 2 * SLOTS * len(fleet.workers))
    return median(calls_a_second(fleet, tool, CALLS) for _ in range(ROUNDS))


def main():
    rates = {"wait_async": [], "wait_sync": []}
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder), *DURABLE)
        with closing(Fleet(redis.url, Path(folder), concurrency=SLOTS, processes=SLOTS)) as fleet:
            for added in (1, 3):
                fleet.start_workers(TOOLS, added)
                for tool, measured in rates.items():
                    measured.append(measure(fleet, tool))
        redis.kill()
    print(
        f"{CALLS} calls of {CALL_S} s, {SLOTS} slots a worker; calls a second, median of {ROUNDS}"
    )
    for tool, (one, four) in rates.items():
        print(f"{tool:<11} one worker {one:5.1f}   four {four:5.1f}   ratio {four / one:.2f}")
    return all(four / one >= MARK for one, four in rates.values())


if __name__ == "__main__":
    sys.exit(not main())
