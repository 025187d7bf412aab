"""Attaching beside resuming the same session.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/attach.py
"""

from __future__ import annotations

import argparse
import statistics

import agents
from bench import Bench, open_bench
from replies import Reply
from sessions import log, sessions_folder
from terminal import wait_until
from workloads import END_MARK, always

SESSION = "measured"
SESSION_TURNS = (10, 1_000)

Row = tuple[str, float, float]


def ms_until_shown(bench: Bench, arguments: list[str], mark: str) -> float:
    with bench.launch(arguments) as terminal:
        return (terminal.wait_for(mark) - terminal.started_at) * 1000


def attach_and_resume(bench: Bench, turns: int, runs: int) -> Row:
    """The time from the launch until the session's last reply is on the screen."""
    (sessions_folder(bench) / f"{SESSION}.jsonl").write_text(log(turns, "Measured", turns))
    bench.mock.script = always(Reply(END_MARK, end="stall"))
    bench.mock.exchanges.clear()
    bench.run("-r", SESSION, "-p", "Go on.", "--background")
    try:
        wait_until(bench.requests, "the request", timeout=120)
        attaching = [ms_until_shown(bench, ["-r", SESSION], END_MARK) for _ in range(runs)]
    finally:
        bench.run("sessions", "stop", SESSION)
    resuming = [ms_until_shown(bench, ["-r", SESSION], END_MARK) for _ in range(runs)]
    return f"{turns:,} turns on the screen, ms", statistics.median(attaching), statistics.median(resuming)


def print_row(name: str, first: float, second: float) -> None:
    print(f"{name:<42}{first:>10,.2f}{second:>10,.2f}{first / second:>8.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()
    ours = agents.available()[0]

    print(f"{'':<42}{'attach':>10}{'resume':>10}{'ratio':>8}")
    for turns in SESSION_TURNS:
        with open_bench(ours, context_tokens=1_000_000) as bench:
            print_row(*attach_and_resume(bench, turns, args.runs))


if __name__ == "__main__":
    main()
