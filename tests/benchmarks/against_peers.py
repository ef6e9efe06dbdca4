"""Time and throughput, interleaved so that a noisy moment hits every contender alike."""

import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from tests.benchmarks.contenders import start_all
from tests.benchmarks.measuring import print_table, summary, timed_ms

ROUNDS, BURST = 10, 1000
# Name: method, its argument, the right result, samples a round.
WORK = {
    "One call": ("one", (), 1, 30),
    "8 in parallel": ("parallel", (8,), 8, 10),
    "Chain of 8": ("chain", (8,), 1, 10),
}
# A contender that is slower than this gets one sample a round.
SLOW_MS = 150


def measure(url, folder, title):
    """Prints a table, and returns the medians by work and contender."""
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        contenders = start_all(url, folder, stack)
        for contender in contenders.values():
            contender.burst(200)
            contender.parallel(8)
        for round_ in range(ROUNDS):
            for name, contender in contenders.items():
                for work, (method, arguments, right, count) in WORK.items():
                    contender.one()
                    for _ in range(count):
                        samples[work][name].append(
                            timed_ms(getattr(contender, method), *arguments, expect=right)
                        )
                        if min(samples[work][name]) > SLOW_MS:
                            break
                if round_ % 2:
                    samples["Calls a second"][name].append(
                        BURST * 1000 / timed_ms(contender.burst, BURST, expect=BURST)
                    )
        for name, contender in contenders.items():
            for _ in range(5 if name == "toolq async" else 1):
                time.sleep(5)
                samples["After 5 s idle"][name].append(timed_ms(contender.one, expect=1))

    medians = {work: {name: median(s) for name, s in by.items()} for work, by in samples.items()}
    rows = [
        [
            work,
            *(
                summary(samples[work][n]) if work in WORK else f"{medians[work][n]:.1f}"
                for n in contenders
            ),
        ]
        for work in samples
    ]
    print_table(f"{title}: ms, median / p99", ["", *contenders], rows)
    print_table(
        f"{title}: ratios", ["", "toolq / Celery"], [[n, f"{r:.2f}"] for n, r in ratios(medians)]
    )
    return medians


def ratios(medians):
    def celerys(work):
        return [medians[work]["Celery prefork"], medians[work]["Celery threads"]]

    for work in WORK:
        yield (
            f"{work}, async, against the best pool",
            medians[work]["toolq async"] / min(celerys(work)),
        )
    yield (
        "One call, sync, against prefork",
        medians["One call"]["toolq sync"] / celerys("One call")[0],
    )
    yield (
        "Calls a second, against the best pool",
        medians["Calls a second"]["toolq async"] / max(celerys("Calls a second")),
    )
    yield (
        "After 5 s idle, against toolq warm",
        medians["After 5 s idle"]["toolq async"] / medians["One call"]["toolq async"],
    )
