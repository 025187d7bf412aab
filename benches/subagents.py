"""Key echo with 32 subagents streaming at once against one stream, and the memory that each subagent takes.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/subagents.py
"""

from __future__ import annotations

import statistics

import agents
from bench import Bench, first_echo, open_bench
from replies import Json, Reply, ToolCall, history
from tui_metrics import HOSTED_STREAM, echo_and_memory_beside_streams

CHILDREN, ROUNDS = 32, 3


def measure(bench: Bench, children: int) -> tuple[float, float]:
    """The median echo in milliseconds, and the memory in megabytes."""

    def answer(request: Json) -> Reply:
        if children and "child task" not in str(history(request)[-1]):
            return Reply(tool_calls=[ToolCall("spawn", {"prompt": f"child task {n}"}) for n in range(children)])
        return HOSTED_STREAM

    bench.mock.script = answer
    with bench.launch(bench.agent.tui_args) as terminal:
        first_echo(terminal)
        bench.submit(terminal)
        return echo_and_memory_beside_streams(bench, terminal, 1 + children)


def main() -> None:
    with open_bench(agents.available()[0]) as bench:
        bench.mock.socket.listen(2 * CHILDREN)
        bench.configure({"subagents": {"maxConcurrent": CHILDREN}})
        rounds = [(*measure(bench, 0), *measure(bench, CHILDREN)) for _ in range(ROUNDS)]
    one_echo, one_memory, many_echo, many_memory = map(statistics.median, zip(*rounds, strict=True))
    print(f"key to echo, one stream, ms      {one_echo:8.2f}")
    print(f"key to echo, {CHILDREN} subagents, ms    {many_echo:8.2f}")
    print(f"... as a multiple                {many_echo / one_echo:8.2f}")
    print(f"memory for each subagent, MB     {(many_memory - one_memory) / CHILDREN:8.2f}")


if __name__ == "__main__":
    main()
