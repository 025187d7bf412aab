"""The measures of compare.py beside other builds of this program, to find what a change has cost.

The builds take turns, so that a change in the machine's load falls on all of them.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/baseline.py OTHER_BINARY...
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import agents
import compare
from bench import Bench, Samples, open_bench

IDLE_SECONDS = 0.5
# The composer's prompt, which the first frame has.
PROMPT_MARK = ">"


def first_frame(bench: Bench) -> Samples:
    """Finer than the launch of compare.py, which has to keep typing until a key is echoed."""
    while True:
        with bench.launch([]) as terminal:
            sample = {"start to the first frame, ms": (terminal.wait_for(PROMPT_MARK) - terminal.started_at) * 1000}
            time.sleep(IDLE_SECONDS)
            sample["memory of all processes (PSS), MB"] = terminal.pss_bytes() / 1e6
        yield sample


def size(bench: Bench) -> Samples:
    """The size never varies, so compare.py takes one sample, which the warm-up would use up."""
    while True:
        yield from compare.METRICS["size"](bench)


METRICS: dict[str, Callable[[Bench], Samples]] = {"frame": first_frame, **compare.METRICS, "size": size}


def medians_in_turn(builds: list[agents.Agent], metric: str, runs: int, budget: float) -> dict[str, list[float]]:
    """For each figure of the metric, the median of each build. The first round only warms up."""
    values: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in builds])
    with contextlib.ExitStack() as stack:
        benches = [stack.enter_context(open_bench(build)) for build in builds]
        sources = [stack.enter_context(contextlib.closing(METRICS[metric](bench))) for bench in benches]
        for source in sources:
            next(source)
        deadline = time.monotonic() + budget
        for _ in range(runs):
            for index, source in enumerate(sources):
                for label, value in next(source).items():
                    values[label][index].append(value)
            if time.monotonic() > deadline:
                break
    return {label: [statistics.median(series) for series in by_build] for label, by_build in values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", type=Path, nargs="+", help="a copy of DEEPTHINK_BIN among them shows the noise")
    parser.add_argument("--only", default=",".join(METRICS), help="comma-separated metrics")
    parser.add_argument("--runs", type=int, default=25, help="most rounds per metric (default 25)")
    parser.add_argument("--budget", type=float, default=30, help="seconds after which no round starts (default 30)")
    args = parser.parse_args()

    ours = agents.available()[0]
    binaries = [Path(ours.program[0]), *(other.resolve(strict=True) for other in args.others)]
    builds = [dataclasses.replace(ours, program=[str(binary)], installed=binary) for binary in binaries]
    for build in builds:
        build.evict_from_page_cache()
    sys.setswitchinterval(0.0005)  # The mock and the terminal reader share this interpreter.

    print(f"{'':<46}{'this':>10}" + "".join(f"{binary.name:>14}{'ratio':>7}" for binary in binaries[1:]))
    for metric in args.only.split(","):
        for label, (this, *others) in medians_in_turn(builds, metric, args.runs, args.budget).items():
            cells = "".join(f"{other:>14,.2f}{this / other if other else 1:>7.2f}" for other in others)
            print(f"{f'{metric}: {label}':<46}{this:>10,.2f}{cells}", flush=True)


if __name__ == "__main__":
    main()
