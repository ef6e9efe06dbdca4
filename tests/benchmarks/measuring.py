import math
import statistics
import time


def timed_ms(work, *arguments, expect=None):
    began = time.perf_counter()
    result = work(*arguments)
    took_ms = (time.perf_counter() - began) * 1000
    assert expect is None or result == expect, result
    return took_ms


def summary(samples):
    ordered = sorted(samples)
    return f"{statistics.median(ordered):.1f} / {ordered[math.ceil(len(ordered) * 0.99) - 1]:.1f}"


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
