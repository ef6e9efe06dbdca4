"""Which concurrency suits each of Celery's pools on this machine."""

from contextlib import ExitStack, closing
from statistics import median

from tests.benchmarks.contenders import BareCelery
from tests.benchmarks.measuring import print_table, timed_ms

SETTINGS = [(pool, count) for pool in ("prefork", "threads") for count in (1, 2, 8)]


def measure(url, folder):
    with ExitStack() as stack:
        pools = {s: stack.enter_context(closing(BareCelery(url, folder, *s))) for s in SETTINGS}
        one, burst = {s: [] for s in SETTINGS}, {s: [] for s in SETTINGS}
        for _ in range(5):
            for setting, pool in pools.items():
                one[setting] += [timed_ms(pool.one) for _ in range(40)]
                burst[setting].append(200_000 / timed_ms(pool.burst, 200))
    rows = [[*s, f"{median(one[s]):.1f}", f"{median(burst[s]):.0f}"] for s in SETTINGS]
    print_table("Celery's pools", ["Pool", "Concurrency", "One call, ms", "Calls a second"], rows)
