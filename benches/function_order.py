"""Rewrites assets/function-order.txt: the functions that a start and then an ordinary turn run.

The linker puts them side by side, so that the system maps a few pages of the program and not most of it. A name that
has gone is ignored, so the list only needs rewriting when baseline.py shows that start-up or memory has slipped.

Usage: CARGO_PROFILE_RELEASE_STRIP=false cargo build --release
       DEEPTHINK_BIN=target/release/deepthink-tui python benches/function_order.py    # needs valgrind and nm
"""

from __future__ import annotations

import dataclasses
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import agents
import workloads
from bench import Bench, first_echo, open_bench
from replies import Reply
from terminal import Terminal, wait_until
from workloads import END_MARK, always

ORDER_FILE = Path(__file__).parent.parent / "assets/function-order.txt"
QUIT = "\x15\x04\x04"
# What changes with the compiler's or a crate's version, in each of Rust's two ways to mangle a name.
LEGACY_HASH = re.compile(r"17h[0-9a-f]{16}E.*")
CRATE_HASH = re.compile(r"Cs[0-9A-Za-z]+_")


def only_start(_: Bench, __: Terminal) -> None:
    time.sleep(1)


def run_turns(bench: Bench, terminal: Terminal) -> None:
    files = workloads.source_files(bench.setup.project, 2, 2000)
    bench.mock.script = workloads.tool_loop([bench.agent.read_file(path) for path in files])
    terminal.wait_for(END_MARK, since=bench.submit(terminal).received_at, timeout=120)
    bench.mock.script = always(Reply("Some **words**", delay=0.05, end="stall"))
    terminal.paste("Go on.")
    time.sleep(1)
    exchange = bench.submit(terminal)
    time.sleep(1)
    terminal.press_escape()
    wait_until(lambda: exchange.hung_up_at, "the connection to close")
    time.sleep(1)


def functions_run(ours: agents.Agent, workload: Callable[[Bench, Terminal], None]) -> set[str]:
    with tempfile.TemporaryDirectory() as traces:
        tracer = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={traces}/%p"]
        traced = dataclasses.replace(ours, program=[*tracer, *ours.program])
        with open_bench(traced) as bench, bench.launch(ours.tui_args) as terminal:
            first_echo(terminal)
            workload(bench, terminal)
            for key in QUIT:
                terminal.send(key)
                time.sleep(0.3)
            terminal.process.wait(timeout=60)
        text = "".join(trace.read_text() for trace in Path(traces).iterdir())
    return set(re.findall(r"^c?fn=\(\d+\) ([^'\n]+)", text, re.MULTILINE))


def pattern(name: str) -> str:
    return CRATE_HASH.sub("Cs*_", LEGACY_HASH.sub("17h*", name))


def main() -> None:
    ours = agents.available()[0]
    symbols = subprocess.run(["nm", "--defined-only", "-j", *ours.program], capture_output=True, text=True, check=True)
    own = set(symbols.stdout.split())
    if not own:
        raise SystemExit("the program has no symbols: build it with CARGO_PROFILE_RELEASE_STRIP=false")
    patterns: dict[str, None] = {}
    for workload in (only_start, run_turns):
        patterns |= dict.fromkeys(sorted(map(pattern, functions_run(ours, workload) & own)))
        print(f"{workload.__name__}: {len(patterns):,} names so far")
    ORDER_FILE.write_text("".join(f"{name}\n" for name in patterns))


if __name__ == "__main__":
    main()
