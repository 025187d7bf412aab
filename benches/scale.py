"""What ten times the size costs: a reply, a code block and a session. Also the start with many extensions.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/scale.py [WORD]

With WORD, only the cases that have it in their name run.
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
STARTS, USUAL_WINDOW = 21, 128_000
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
    for _ in range(STARTS):
        with bench.launch(bench.agent.tui_args) as terminal:
            times.append((first_echo(terminal) - terminal.started_at) * 1000)
    return {"launch to echo, ms": statistics.median(times)}


def install_definitions(home: Path) -> None:
    for nth in range(500):
        description = json.dumps("处理日常杂务时使用。" * 30 if nth % 2 else "For a chore. " * 30, ensure_ascii=False)
        text = f"---\nname: chore-{nth}\ndescription: {description}\n---\n{rust(2000, nth)}"
        files = [f"skills/chore-{nth}/SKILL.md", f"agents/chore-{nth}.md"]
        for name in files if nth < 200 else files[:1]:
            (path := home / ".claude" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")


def one_start(bench: Bench) -> Figures:
    with bench.launch(bench.agent.tui_args) as terminal:
        echo = first_echo(terminal) - terminal.started_at
    with bench.launch_headless() as terminal:
        first = bench.finish_headless(terminal, timeout=60)[0]
    return {
        "launch to echo, ms": echo * 1000,
        "-p to request, ms": (first.received_at - terminal.started_at) * 1000,
        "first request, KB": len(json.dumps(first.request, ensure_ascii=False, separators=(",", ":")).encode()) / 1000,
    }


def starts_with_definitions() -> list[Figures]:
    """The two set-ups take turns, so that a change in the machine's load falls on both."""
    agent = agents.available()[0]
    with open_bench(agent, USUAL_WINDOW) as bare, open_bench(agent, USUAL_WINDOW) as laden:
        install_definitions(laden.setup.home)
        rounds = [(one_start(bare), one_start(laden)) for _ in range(STARTS)]
    return [
        {figure: statistics.median(pair[side][figure] for pair in rounds) for figure in rounds[0][side]}
        for side in (0, 1)
    ]


def report(name: str, both: list[Figures]) -> None:
    print(name)
    for figure, small in both[0].items():
        print(f"  {figure:<22}{small:9.2f}{both[1][figure]:9.2f}{both[1][figure] / small:7.2f}x", flush=True)


def main() -> None:
    word = sys.argv[1] if len(sys.argv) > 1 else ""
    cases: dict[str, Callable[[Bench, int], Figures]] = {
        "reply, 200 KB and 2 MB": lambda bench, times: reply(bench, markdown(200_000 * times)),
        "code block, 200 KB and 2 MB": lambda bench, times: reply(bench, f"```rust\n{rust(200_000 * times, 1)}\n```"),
        "session, 300 and 3,000 messages": lambda bench, times: session(bench, 300 * times),
        "none, and 500 tools with 500 skills": lambda bench, times: start(bench, times > 1),
    }
    for name, measure in cases.items():
        if word not in name:
            continue
        both = []
        for times in (1, 10):
            with open_bench(agents.available()[0], WINDOW) as bench:
                both.append(measure(bench, times))
        report(name, both)
    if word in (name := "none, and 200 agents with 500 skills"):
        report(name, starts_with_definitions())


if __name__ == "__main__":
    main()
