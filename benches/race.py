"""Key echo with eight racing branches against one, and the memory that each further branch takes.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/race.py
"""

from __future__ import annotations

import statistics
import time

import agents
from bench import Bench, first_echo, open_bench
from tui_metrics import HOSTED_STREAM, echo_and_memory_beside_streams
from workloads import always

BRANCHES, ROUNDS = 8, 3
CLEAR_LINE = "\x15"


def measure(bench: Bench, branches: int) -> tuple[float, float]:
    """The median echo in milliseconds, and the memory in megabytes, with the live table on the screen."""
    with bench.launch(bench.agent.tui_args) as terminal:
        first_echo(terminal)
        terminal.send(CLEAR_LINE)
        terminal.paste("/race" + " mock" * branches)
        time.sleep(0.2)
        terminal.send("\r")
        terminal.wait_for_screen(f"{branches} at once")
        terminal.paste("Write at length.")
        time.sleep(0.2)
        bench.submit(terminal)
        return echo_and_memory_beside_streams(bench, terminal, branches)


def main() -> None:
    with open_bench(agents.available()[0]) as bench:
        bench.mock.socket.listen(2 * BRANCHES)
        bench.mock.script = always(HOSTED_STREAM)
        rounds = [(*measure(bench, 1), *measure(bench, BRANCHES)) for _ in range(ROUNDS)]
    one_echo, one_memory, many_echo, many_memory = map(statistics.median, zip(*rounds, strict=True))
    print(f"key to echo, one branch, ms      {one_echo:8.2f}")
    print(f"key to echo, {BRANCHES} branches, ms      {many_echo:8.2f}")
    print(f"... as a multiple                {many_echo / one_echo:8.2f}")
    print(f"memory for each branch, MB       {(many_memory - one_memory) / (BRANCHES - 1):8.2f}")


if __name__ == "__main__":
    main()
