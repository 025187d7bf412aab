"""What ten times the size costs: a reply, a code block and a session. Also the start with 500 tools and 500 skills.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/scale.py
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import agents
import workloads
from bench import Bench, first_echo, open_bench
from replies import Reply
from terminal import Terminal
from tui_metrics import MB
from workloads import END_MARK, always, markdown, rust

Figures = dict[str, float]
PAGE_UP, REPEATS, WINDOW = "\x1b[5~", 60, 100_000_000
SERVER = """
import json, sys
tools = [{"name": f"tool_{n}", "description": "Does a chore. " * 9, "inputSchema": {}} for n in range(500)]
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": tools[0] | {"version": "1"}}
    result = {"tools": tools} if request["method"] == "tools/list" else result
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def cpu_ms_of(terminal: Terminal, act: Callable[[int], object]) -> float:
    before = terminal.cpu_seconds()
    for nth in range(REPEATS):
        act(nth)
        time.sleep(0.02)
    return (terminal.cpu_seconds() - before) * 1000 / REPEATS


def at_rest(terminal: Terminal) -> Figures:
    figures = {"CPU to show it, ms": terminal.cpu_seconds() * 1000, "memory, MB": terminal.pss_bytes() / MB}
    time.sleep(1)
    figures["CPU per page up, ms"] = cpu_ms_of(terminal, lambda _: terminal.send(PAGE_UP))
    figures["CPU per resize, ms"] = cpu_ms_of(terminal, lambda nth: terminal.resize(159 + nth % 2, 45))
    return figures


def reply(bench: Bench, text: str) -> Figures:
    bench.mock.script = always(Reply(f"{text}\n\nThe end {END_MARK}\n"))
    with bench.launch(bench.agent.tui_args) as terminal:
        first_echo(terminal)
        terminal.wait_for(END_MARK, since=bench.submit(terminal).received_at, timeout=120)
        return at_rest(terminal)


def session(bench: Bench, messages: int) -> Figures:
    reads = [bench.agent.read_file(path) for path in workloads.source_files(bench.setup.project, messages, 800)]
    bench.mock.script = workloads.tool_loop(reads[: messages * 29 // 30], 29, 8000)
    with bench.launch_headless() as terminal:
        bench.finish_headless(terminal, timeout=180)
    with bench.launch(bench.agent.resume_args) as terminal:
        terminal.wait_for(END_MARK)
        return at_rest(terminal)


def start(bench: Bench, is_laden: bool) -> Figures:
    if is_laden:
        bench.configure({"mcpServers": {"many": {"command": sys.executable, "args": ["-c", SERVER]}}})
        for nth in range(500):
            (folder := Path(bench.env["DEEPTHINK_HOME"]) / f"skills/chore-{nth}").mkdir(parents=True)
            (folder / "SKILL.md").write_text(
                f"---\ndescription: {json.dumps('For a chore. ' * 9)}\n---\n{rust(2000, nth)}"
            )
    times = []
    for _ in range(21):
        with bench.launch(bench.agent.tui_args) as terminal:
            times.append((first_echo(terminal) - terminal.started_at) * 1000)
    return {"launch to echo, ms": statistics.median(times)}


def main() -> None:
    cases: dict[str, Callable[[Bench, int], Figures]] = {
        "reply, 200 KB and 2 MB": lambda bench, times: reply(bench, markdown(200_000 * times)),
        "code block, 200 KB and 2 MB": lambda bench, times: reply(bench, f"```rust\n{rust(200_000 * times, 1)}\n```"),
        "session, 300 and 3,000 messages": lambda bench, times: session(bench, 300 * times),
        "none, and 500 tools with 500 skills": lambda bench, times: start(bench, times > 1),
    }
    for name, measure in cases.items():
        both = []
        for times in (1, 10):
            with open_bench(agents.available()[0], WINDOW) as bench:
                both.append(measure(bench, times))
        print(name)
        for figure, small in both[0].items():
            print(f"  {figure:<22}{small:9.2f}{both[1][figure]:9.2f}{both[1][figure] / small:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
