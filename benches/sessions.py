"""Checkpoints beside `git status`, and large sets of sessions, through the real binary.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/sessions.py
"""

from __future__ import annotations

import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import agents
from bench import Bench, first_echo, open_bench
from replies import Json, Reply, ToolCall, tool_results

FILES, FILES_PER_FOLDER, CALLS = 50_000, 20, 20
SESSIONS, TURNS_PER_SESSION = 3_000, 10
TREE_NODES, TURNS_PER_BRANCH = 10_000, 10
# The end of each turn packs a batch of the idle entries.
TURNS_TO_PACK = 12
RUNS = 5
# Characters that appear nowhere else, so that their arrival on the terminal can be timed.
TITLE_MARK, LABEL_MARK = "鑫", "淼"

Row = tuple[str, float]


def median_ms(action: Callable[[], object], runs: int = RUNS) -> float:
    def once() -> float:
        started = time.monotonic()
        action()
        return (time.monotonic() - started) * 1000

    return statistics.median(once() for _ in range(runs))


def run(bench: Bench, *command: str) -> str:
    return subprocess.check_output(command, cwd=bench.setup.project, env=bench.env, stdin=subprocess.DEVNULL, text=True)


def shell_calls(bench: Bench, checkpoints: bool) -> list[float]:
    """The milliseconds from each request to the next, with a shell call that changes nothing between them."""
    path = Path(bench.env["DEEPTHINK_HOME"]) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"checkpoints": {"enabled": checkpoints}}))

    def script(request: Json) -> Reply:
        step = len(tool_results(request))
        return Reply(tool_calls=[ToolCall("bash", {"command": f": {step}"})]) if step < CALLS else Reply("Done.")

    bench.mock.script = script
    with bench.launch_headless() as terminal:
        times = [exchange.received_at for exchange in bench.finish_headless(terminal, timeout=300)]
    return [(later - earlier) * 1000 for earlier, later in itertools.pairwise(times)]


def checkpoints(bench: Bench) -> Iterator[Row]:
    project = bench.setup.project
    for number in range(FILES):
        folder = number // FILES_PER_FOLDER
        path = project / f"package{folder // 50}/module{folder}/file{number}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"fn item_{number}_{line}() -> u32 {{ {line} }}\n" for line in range(40)))
    (project / ".gitignore").write_text("target/\n*.log\n")
    time.sleep(2)  # Neither program trusts a timestamp that is this fresh.
    run(bench, "git", "add", ".")
    run(
        bench,
        "git",
        "-c",
        "user.name=bench",
        "-c",
        "user.email=bench@localhost",
        "-c",
        "gc.auto=0",
        "commit",
        "-qm",
        ".",
    )
    run(bench, "sync")

    bare = statistics.median(shell_calls(bench, checkpoints=False))
    first_ever = shell_calls(bench, checkpoints=True)[0] - bare
    first, *later = (step - bare for step in shell_calls(bench, checkpoints=True))
    git = median_ms(lambda: run(bench, "git", "status"), CALLS)
    yield f"git status on {FILES:,} files, ms", git
    yield "checkpoint around a shell call, ms", statistics.median(later)
    yield "  as a share of git status", statistics.median(later) / git
    yield "  for the first call of a run, ms", first
    yield "  for the first call ever, ms", first_ever
    store = sum(path.stat().st_size for path in Path(bench.env["DEEPTHINK_HOME"]).rglob("store.db*"))
    yield "  store as a share of the files' bytes", store / sum(path.stat().st_size for path in project.rglob("*.rs"))


def log(turns: int, title: str, turns_per_branch: int) -> str:
    """A session of plain turns that goes back half a branch at the end of each branch."""
    entries: list[Json] = [{"id": "1", "parent": None, "kind": "setup", "model": "mock", "system": [], "tools": []}]

    def add(kind: str, parent: int | None = None, **fields: object) -> None:
        entries.append({"id": str(len(entries) + 1), "parent": str(parent or len(entries)), "kind": kind, **fields})

    usage = {"input": 100, "cache_read": 900, "cache_write": 0, "output": 50}
    for turn in range(1, turns + 1):
        add("user", text=f"Question {turn} 关于部署和回滚的问题")
        add("request", model="mock", outcome="completed", usage=usage, basis="reported", price=None, duration_ms=1)
        add("assistant", text=f"Answer {turn}. " + "Some words of an ordinary answer. " * 20)
        add("turn_end", reason="done")
        if turn % turns_per_branch == 0 and turn < turns:
            target = len(entries) - 4 * (turns_per_branch // 2)
            add("rewind", target, files=str(target), scope="both", **{"from": str(len(entries))})
    add("label", entry=str(len(entries) - 1), text=LABEL_MARK)
    add("title", text=title)
    lines = [{"format": "deepthink-session", "version": 1}, *(entry | {"time": 1_700_000_000_000} for entry in entries)]
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def sessions_folder(bench: Bench) -> Path:
    run(bench, *bench.agent.program, "-p", "Hello")
    only = Path(json.loads(run(bench, *bench.agent.program, "sessions", "list", "--json"))[0]["path"])
    only.unlink()
    return only.parent


def key_to_mark(bench: Bench, arguments: list[str], command: str, mark: str, turns: int = 0) -> float:
    with bench.launch(arguments) as terminal:
        first_echo(terminal)
        terminal.send("\x15")
        for _ in range(turns):
            terminal.paste("Go on.")
            bench.submit(terminal)
            time.sleep(0.3)
        terminal.paste(command)
        time.sleep(0.5)
        sent_at = terminal.send("\r")
        return (terminal.wait_for(mark, since=sent_at) - sent_at) * 1000


def many_sessions(bench: Bench) -> Iterator[Row]:
    folder = sessions_folder(bench)
    for number in range(SESSIONS):
        (folder / f"{number:06}.jsonl").write_text(log(TURNS_PER_SESSION, f"{TITLE_MARK} {number}", TURNS_PER_SESSION))
    first, *later = (key_to_mark(bench, [], "/sessions", TITLE_MARK) for _ in range(RUNS + 1))
    yield f"/sessions to the list of {SESSIONS:,}, ms", statistics.median(later)
    yield "  with the index to rebuild, ms", first
    search = [*bench.agent.program, "sessions", "search", "部署"]
    indexing = median_ms(lambda: run(bench, *search), 1)
    yield "sessions search for a word that all have, ms", median_ms(lambda: run(bench, *search))
    yield "  with the index to rebuild, ms", indexing


def large_tree(bench: Bench) -> Iterator[Row]:
    session = sessions_folder(bench) / "large.jsonl"
    entries = log(TREE_NODES // 2, "Large", TURNS_PER_BRANCH)
    session.write_text(entries)
    times = [key_to_mark(bench, ["--continue"], "/tree", LABEL_MARK) for _ in range(RUNS)]
    yield f"/tree to a tree of {TREE_NODES:,} nodes, ms", statistics.median(times)
    bench.mock.script = lambda _: Reply("Done.")
    times = []
    for _ in range(RUNS):
        session.write_text(entries)
        times.append(key_to_mark(bench, ["--continue"], "/tree", LABEL_MARK, TURNS_TO_PACK))
    yield "… once its entries are packed, ms", statistics.median(times)


def main() -> None:
    for measure in (checkpoints, many_sessions, large_tree):
        with open_bench(agents.available()[0]) as bench:
            for name, figure in measure(bench):
                print(f"{name:<48}{figure:>10,.2f}", flush=True)


if __name__ == "__main__":
    main()
