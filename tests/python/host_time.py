"""What a call costs the CPU."""

import statistics
import time
import timeit

import torch


def best_us(label, call):
    """The best batch of 100 calls in two seconds, since a shared CPU has spells at half its speed."""
    times, end = [], time.perf_counter() + 2
    while time.perf_counter() < end:
        torch.cuda.synchronize()
        times.append(timeit.timeit(call, number=100) * 1e4)
    print(f"{label}: best {min(times):.1f} us, median {statistics.median(times):.1f} us")
    return min(times)
