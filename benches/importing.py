"""Whether importing takes time in proportion to a transcript's size, and how much memory it takes.

It imports a transcript of each agent's at two sizes, ten times apart. A ratio near 10 is linear.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/importing.py [SMALLER_MB]
"""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import agents
from bench import Bench, open_bench
from replies import Json

SMALLER_MB = 20.0
FACTOR = 10
RUNS = 3
PROMPT = "Read the next module, and say what it does. 请用中文回答。"
ANSWER = "It adds up the prices in a cart. " * 10
OUTPUT = "let total = price * count; // 合计\n" * 100
# Each turn with such a number is rewound, so that the transcript has many branches.
BRANCH_EVERY = 10


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float
    progress_lines: int


def text(content: str) -> list[Json]:
    return [{"type": "text", "text": content}]


def parent_turn(turn: int) -> int:
    return turn - 2 if turn % BRANCH_EVERY == 0 else turn - 1


def claude_code(turn: int) -> Iterator[Json]:
    call = {"type": "tool_use", "id": f"call_{turn}", "name": "Read", "input": {"file_path": f"src/{turn}.rs"}}
    result = {"type": "tool_result", "tool_use_id": f"call_{turn}", "content": OUTPUT}
    parent = f"{parent_turn(turn)}-3" if turn else None
    for step, content in enumerate((text(PROMPT), [call], [result], text(ANSWER))):
        role = "assistant" if step % 2 else "user"
        message = {"id": f"msg_{turn}_{step}", "role": role, "content": content}
        yield {"parentUuid": parent, "sessionId": "large", "type": role, "message": message, "uuid": f"{turn}-{step}"}
        parent = f"{turn}-{step}"


def codex(turn: int) -> Iterator[Json]:
    if turn == 0:
        yield {"type": "session_meta", "payload": {"id": "large"}}
    elif turn % BRANCH_EVERY == 0:
        yield {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    items: list[Json] = [
        {"type": "message", "role": "user", "content": text(PROMPT)},
        {"type": "function_call", "call_id": f"call_{turn}", "name": "exec_command", "arguments": '{"cmd": "cat"}'},
        {"type": "function_call_output", "call_id": f"call_{turn}", "output": OUTPUT},
        {"type": "message", "role": "assistant", "content": text(ANSWER)},
    ]
    for item in items:
        yield {"type": "response_item", "payload": item}


def pi(turn: int) -> Iterator[Json]:
    if turn == 0:
        yield {"type": "session", "version": 3, "id": "large"}
    messages: list[Json] = [
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": [{"type": "toolCall", "id": f"call_{turn}", "name": "read", "arguments": {}}]},
        {"role": "toolResult", "toolCallId": f"call_{turn}", "content": text(OUTPUT)},
        {"role": "assistant", "content": text(ANSWER)},
    ]
    parent = f"{parent_turn(turn)}-3" if turn else None
    for step, message in enumerate(messages):
        yield {"type": "message", "id": f"{turn}-{step}", "parentId": parent, "message": message}
        parent = f"{turn}-{step}"


def opencode(turn: int) -> Iterator[Json]:
    state = {"status": "completed", "input": {}, "output": OUTPUT}
    call: list[Json] = [{"type": "tool", "callID": f"call_{turn}", "tool": "read", "state": state}]
    for step, (role, parts) in enumerate((("user", text(PROMPT)), ("assistant", call), ("assistant", text(ANSWER)))):
        yield {"info": {"id": f"msg_{turn}_{step}", "role": role}, "parts": parts}


def write_transcript(path: Path, records_of_turn: Callable[[int], Iterator[Json]], megabytes: float) -> None:
    is_document = records_of_turn is opencode
    with path.open("wb") as file:
        separator = b'{"info": {"id": "large"}, "messages": [' if is_document else b""
        for turn in itertools.takewhile(lambda _: file.tell() < megabytes * 2**20, itertools.count()):
            for record in records_of_turn(turn):
                file.write(separator + json.dumps(record, ensure_ascii=False).encode())
                separator = b",\n" if is_document else b"\n"
        file.write(b"]}\n" if is_document else b"\n")


def measure(bench: Bench, path: Path) -> Measurement:
    command = [*bench.agent.program, "sessions", "import", str(path)]
    started = time.monotonic()
    with subprocess.Popen(
        command, cwd=bench.setup.project, env=bench.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started
    if status or "Imported 1 conversation." not in messages or "warning" in messages:
        raise RuntimeError(f"the import went wrong: {messages}")
    for log in Path(bench.env["DEEPTHINK_HOME"]).glob("projects/*/sessions/*.jsonl"):
        log.unlink()
    return Measurement(seconds, usage.ru_maxrss / 1024, messages.count("%"))


def main() -> None:
    smaller = float(sys.argv[1]) if len(sys.argv) > 1 else SMALLER_MB
    sizes = (smaller, smaller * FACTOR)
    headings = [f"{size:g} MB, s" for size in sizes] + ["ratio"] + [f"{size:g} MB, RSS" for size in sizes]
    print(f"{'':<12}" + "".join(f"{heading:>14}" for heading in [*headings, "progress"]))
    with open_bench(agents.available()[0]) as bench:
        path = bench.setup.home / "transcript"
        for records_of_turn in (claude_code, codex, pi, opencode):
            fastest = []
            for size in sizes:
                write_transcript(path, records_of_turn, size)
                fastest.append(min((measure(bench, path) for _ in range(RUNS)), key=lambda run: run.seconds))
            small, large = fastest
            cells = [f"{small.seconds:.2f}", f"{large.seconds:.2f}", f"{large.seconds / small.seconds:.1f}"]
            cells += [f"{small.peak_mb:.0f} MB", f"{large.peak_mb:.0f} MB", "yes" if large.progress_lines else "no"]
            print(f"{records_of_turn.__name__:<12}" + "".join(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    main()
