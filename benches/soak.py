"""10,000 steps in the real screen, with random cancels, rewinds, resizes, provider faults and subagents.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/soak.py [STEPS] [--no-rewinds]
It fails on a panic, or on a process or descriptor that is left over. Each fifth reports memory and the log's size.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import itertools
import json
import os
import random
import struct
import subprocess
import tempfile
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import process_tree
from isolation import enter_private_network

DICE, NUMBERS = random.Random(1), itertools.count(1)
ESC = "\x1b"
LINE = "of a file that is as long as one in a real project"
STUCK_SECONDS, SPARE_DESCRIPTORS = 60, 8


class Model(BaseHTTPRequestHandler):
    steps = 0

    def do_POST(self) -> None:
        body, luck = self.rfile.read(int(self.headers["Content-Length"])), DICE.random()
        Model.steps = next(NUMBERS)
        with contextlib.suppress(OSError):
            self.send_response(503 if luck < 0.01 else 200)
            self.send_header("Retry-After", "0")
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.event({"content": f"第 {Model.steps} 步: **text** and `code`.\n"})
            if luck < 0.012:
                return
            if luck < 0.014:
                self.rfile.read(1)
            if luck < (0.5 if b'"content":"Child task' in body else 0.15):
                return self.event({}, "stop")
            name, arguments = some_call(Model.steps)
            function = {"name": name, "arguments": json.dumps(arguments)}
            self.event({"tool_calls": [{"index": 0, "id": f"c{Model.steps}", "function": function}]}, "tool_calls")

    def event(self, delta: dict[str, object], finish: str | None = None) -> None:
        self.wfile.write(f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def some_call(number: int) -> tuple[str, dict[str, str]]:
    calls = {
        40: ("grep", {"pattern": str(number % 1000)}),
        25: ("read_file", {"path": f"f{number % 20}.txt"}),
        20: ("write_file", {"path": f"f{number % 20}.txt", "content": f"{number} {LINE}\n" * 100}),
        10: ("bash", {"command": f"echo {number} >> log.txt; tail -3 log.txt"}),
        5: ("spawn", {"prompt": f"Child task {number}"}),
        0.2: ("bash", {"command": f"sleep {1000 + number}"}),
    }
    return DICE.choices(list(calls.values()), list(calls))[0]


def resize(terminal: int, columns: int, rows: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def disturb(terminal: int, rewinds: bool) -> None:
    def press(*keys: str) -> None:
        for key in keys:
            os.write(terminal, key.encode())
            time.sleep(0.04)

    luck = DICE.random()
    if luck < 0.1:
        resize(terminal, DICE.randint(20, 200), DICE.randint(5, 60))
    elif luck < 0.2:
        press(ESC)
    elif luck < 0.26 and rewinds:
        press(ESC, "\x15", f"/rewind {DICE.choice(['undo', DICE.randint(1, Model.steps + 1)])}\r", "\r", ESC)
    else:
        press("\x15", "go on\r")


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def working_in(folder: Path) -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder:
                found.append(int(process.name))
    return found


def soak(pid: int, terminal: int, steps: int, rewinds: bool, project: Path) -> None:
    def rest() -> int:
        os.write(terminal, ESC.encode())
        time.sleep(1.5)
        return sum(map(descriptors, process_tree.pids(pid)))

    counts, memory = [], []
    for fifth in range(1, 6):
        seen, since = Model.steps, time.monotonic()
        while Model.steps < steps * fifth // 5:
            disturb(terminal, rewinds)
            if Model.steps > seen:
                seen, since = Model.steps, time.monotonic()
            assert time.monotonic() < since + STUCK_SECONDS, "it has stopped working"
        counts.append(rest())
        kilobytes = process_tree.pss_bytes(pid) / 1024
        memory.append((Model.steps, kilobytes))
        logged = sum(log.stat().st_size for log in project.parent.glob(".deepthink/projects/*/sessions/*.jsonl"))
        sizes = f"{kilobytes / 1024:6.1f} MB of memory {logged / 2**20:6.1f} MB of log"
        print(f"{Model.steps:>6} steps {sizes} {counts[-1]:>3} descriptors", flush=True)
    (first_step, first_size), (last_step, last_size) = memory[0], memory[-1]
    print(f"{(last_size - first_size) / (last_step - first_step):.1f} KB a step")
    assert counts[-1] <= counts[0] + SPARE_DESCRIPTORS, "descriptors leak"
    client_and_host = process_tree.pids(pid)[:2]
    assert sorted(working_in(project)) == sorted(client_and_host), "a process is left over"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=10_000)
    parser.add_argument("--no-rewinds", action="store_true", help="stay on one branch, all of which the screen holds")
    arguments = parser.parse_args()
    enter_private_network()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (terminal, far_end), output = os.openpty(), bytearray()
    resize(terminal, 120, 40)

    def read() -> None:
        with contextlib.suppress(OSError):
            while chunk := os.read(terminal, 1 << 16):
                output[:] = output[-4000:] + chunk

    threading.Thread(target=read, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        (project := Path(home).resolve() / "project").mkdir()
        environment = {"HOME": home, "PATH": "/usr/bin:/bin", "TERM": "xterm-256color", "DEEPTHINK_MODEL": "mock"}
        environment["DEEPTHINK_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
        command = ["setsid", "-c", os.path.abspath(os.environ["DEEPTHINK_BIN"]), "--permission-mode", "auto"]
        agent = subprocess.Popen(command, cwd=project, env=environment, stdin=far_end, stdout=far_end, stderr=far_end)
        try:
            soak(agent.pid, terminal, arguments.steps, not arguments.no_rewinds, project)
        finally:
            agent.terminate()
            agent.wait()
            time.sleep(0.2)
            assert b"panicked" not in output, output[-2000:].decode(errors="replace")


if __name__ == "__main__":
    main()
