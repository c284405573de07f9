"""Times a framework on one suite, and prints JSON like that of `assay bench`."""

import argparse
import gc
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

import numpy as np
from peer_rows import Op, block_rows, ops_rows, rope_rows

# A sample is a batch of calls that lasts at least this long.
LEAST_SAMPLE_US = 100
# The trial of each way stops at whichever of these comes first.
TRIAL_SAMPLES = 20
TRIAL_US = 50_000


@dataclass(frozen=True)
class Way:
    """One way to do a row's work. `result` gives the output, if `call` does not return it."""

    call: Callable[[], Any]
    result: Callable[[], Any] | None = None

    def fingerprint(self) -> float:
        """The output's root mean square, which no layout changes."""
        output = self.call()
        values = np.asarray(self.result() if self.result else output).ravel()
        return math.sqrt(np.einsum("i,i", values, values, dtype=np.float64) / values.size)

    def sample_us(self, calls: int) -> float:
        call, start = self.call, time.perf_counter_ns()
        for _ in range(calls):
            call()
        return (time.perf_counter_ns() - start) / 1e3 / calls

    def trial_us(self) -> float:
        samples = [self.sample_us(1)]
        while len(samples) < TRIAL_SAMPLES and sum(samples) < TRIAL_US:
            samples.append(self.sample_us(1))
        return min(samples)


def time_op(op: Op, ways: dict[str, Way], warmups: int, iterations: int) -> dict[str, Any]:
    """The fastest way counts. Checking and trying it are its first two warm-up calls."""
    fingerprints = {name: way.fingerprint() for name, way in ways.items()}
    if not math.isclose(min(fingerprints.values()), max(fingerprints.values()), rel_tol=1e-3):
        raise ValueError(f"the ways to do {op} disagree: {fingerprints}")
    trials = {name: way.trial_us() for name, way in ways.items()}
    name = min(trials, key=trials.__getitem__)

    calls = op.calls * math.ceil(LEAST_SAMPLE_US / (trials[name] * op.calls))
    for _ in range(warmups - 2):
        ways[name].sample_us(calls)
    samples = [ways[name].sample_us(calls) * op.calls for _ in range(iterations)]
    return {
        "median_us": median(samples),
        "way": name,
        "trials_us": trials,
        "fingerprint": fingerprints[name],
        "samples_us": samples,
    }


def main(version: str, ways_of: Callable[[Op, int], dict[str, Way]]) -> None:
    """`ways_of` takes an op and the number of threads."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=("ops", "rope", "block"))
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--tokens", type=int, default=7200)
    parser.add_argument("--warmup", type=int, default=5)
    parser.add_argument("--iterations", type=int, default=50)
    options = parser.parse_args()
    rows = {"ops": ops_rows(), "rope": rope_rows(), "block": block_rows(options.tokens)}[options.suite]

    @cache
    def timed(op: Op) -> dict[str, Any]:
        gc.collect(0)
        return time_op(op, ways_of(op, options.threads), options.warmup, options.iterations)

    gc.disable()
    print(json.dumps({"version": version, "rows": [{"name": name} | timed(op) for name, op in rows.items()]}))
