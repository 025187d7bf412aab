"""The knowledge base: an ingest, a query against a bare sqlite-vec scan, and the freshness check against `git status`.

A query is timed from question to answer in a running process, with its freshness check and its embedding request. The
check's share of it is an upper bound: the time of a search that matches nothing and asks no embedder.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/knowledge.py
Needs `pip install apsw sqlite-vec==0.1.9`. The words are synthetic, with Zipf's frequencies; the vectors random.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import json
import os
import random
import statistics
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import agents
import tui_metrics
from bench import Bench, open_bench

DIMENSIONS, CHUNKS_PER_FILE, WORDS_PER_CHUNK, QUESTIONS = 384, 20, 80, 40
FILES, FILES_PER_FOLDER = 10_000, 100
NO_MATCH = "unheard"
DICE = random.Random(1)
WORDS = ["".join(DICE.choices("bcdfghklmnprtv", k=3)) + "".join(DICE.choices("aeiou", k=3)) for _ in range(50_000)]
FREQUENCIES = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
VECTORS = [json.dumps([round(DICE.gauss(0, 1), 3) for _ in range(DIMENSIONS)]) for _ in range(5000)]


class Embedder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        items = (f'{{"index": {at}, "embedding": {random.choice(VECTORS)}}}' for at in range(len(texts)))
        body = f'{{"data": [{",".join(items)}]}}'.encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def log_message(self, format: str, *args: object) -> None:
        """Silent."""


def prose(words: int) -> str:
    return " ".join(DICE.choices(WORDS, cum_weights=FREQUENCIES, k=words))


def ingest(bench: Bench, chunks: int) -> tuple[float, float]:
    """Seconds, and the peak of anonymous memory in megabytes."""
    for number in range(chunks // CHUNKS_PER_FILE):
        sections = (f"# {prose(2)}\n{prose(WORDS_PER_CHUNK)}\n" for _ in range(CHUNKS_PER_FILE))
        (bench.setup.project / f"{number}.md").write_text("".join(sections))
    started, peak = time.monotonic(), 0
    command, quiet = [*bench.agent.program, "rag", "ingest", "."], subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=bench.setup.project, env=bench.env, stdout=quiet, stderr=quiet)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2].split()
        peak = max(peak, int(status[0]) if status else 0)
        time.sleep(0.02)
    if json.loads(bench.run("rag", "status", "--json"))["embedded"] != chunks:
        raise RuntimeError("not every chunk was embedded")
    return time.monotonic() - started, peak / 1000


@contextlib.contextmanager
def searcher(bench: Bench, *options: str) -> Iterator[Callable[[str], bytes]]:
    """A function that puts a question to a running `rag search -`, and returns its answer."""
    command, pipe = [*bench.agent.program, "rag", "search", "-", *options], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=bench.setup.project, env=bench.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as process:

        def ask(question: str) -> bytes:
            assert process.stdin and process.stdout
            os.write(process.stdin.fileno(), f"{question}\n".encode())
            answer: bytes = process.stdout.readline()
            if not answer:
                raise RuntimeError("the search ended")
            return answer

        yield ask


def medians_ms(*actions: Callable[[], object]) -> list[float]:
    """The actions are taken in turn, so that a busy moment slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(QUESTIONS):
        for action, taken in zip(actions, times, strict=True):
            started = time.monotonic()
            action()
            taken.append(time.monotonic() - started)
    return [statistics.median(taken) * 1000 for taken in times]


def query_ms(bench: Bench) -> list[float]:
    """Ours, the freshness check in it, and the bare scan."""
    path = next(Path(bench.env["DEEPTHINK_HOME"]).glob("projects/*/knowledge.db"))
    database = importlib.import_module("apsw").Connection(str(path))
    database.enable_load_extension(True)
    database.load_extension(importlib.import_module("sqlite_vec").loadable_path())
    database.execute(f"PRAGMA mmap_size = {1 << 34}").fetchall()
    questions = [prose(8) for _ in range(QUESTIONS)]
    vectors = [struct.pack(f"{DIMENSIONS}f", *json.loads(DICE.choice(VECTORS))) for _ in range(QUESTIONS)]
    scan = "SELECT rowid FROM documents_vectors WHERE vector MATCH ? AND k = 10"
    with searcher(bench, "--top", "10") as ask, searcher(bench, "--vector-weight", "0") as ask_by_keywords:
        # No keyword matches, so these hits show that the searches use vectors.
        if len(json.loads(ask(NO_MATCH))) != 10:
            raise RuntimeError("the search did not use vectors")
        return medians_ms(
            lambda: ask(questions.pop()),
            lambda: ask_by_keywords(NO_MATCH),
            lambda: database.execute(scan, [vectors.pop()]).fetchall(),
        )


def freshness(bench: Bench) -> None:
    """A search of unchanged files that matches nothing, beside `git status` on the same files."""

    def git(*args: str) -> None:
        options = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
        subprocess.run(
            ["git", *options, *args], cwd=bench.setup.project, env=bench.env, capture_output=True, check=True
        )

    paths = [bench.setup.project / f"{number // FILES_PER_FOLDER}/note-{number}.md" for number in range(FILES)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text(prose(WORDS_PER_CHUNK))
    # Git reads a file again if it is from the same second as its index.
    time.sleep(1.1)
    git("add", ".")
    git("commit", "--message", "notes")
    bench.run("rag", "ingest", ".")
    with searcher(bench) as ask:
        command, running, peer = medians_ms(
            lambda: bench.run("rag", "search", NO_MATCH), lambda: ask(NO_MATCH), lambda: git("status")
        )
        paths[-1].write_text(NO_MATCH)
        started = time.monotonic()
        if len(json.loads(ask(NO_MATCH))) != 1:
            raise RuntimeError("the change was not noticed")
        after_edit = (time.monotonic() - started) * 1000
    print(f"\n{f'{FILES:,} unchanged files':<42}{'ms':>7}{'git status':>12}{'ratio':>7}")
    for label, ours in (("the whole command `rag search`", command), ("a search in a running process", running)):
        print(f"{label:<42}{ours:>7.1f}{peer:>12.1f}{ours / peer:>7.2f}")
    print(f"{'the first search after an edit':<42}{after_edit:>7.1f}")


def unused(with_it: Bench) -> None:
    """The screen in a folder that has the knowledge base, and in one that has none; taken in turn."""
    with open_bench(with_it.agent) as without:
        both = (with_it, without)
        for metric, label, runs in (
            (tui_metrics.startup, "launch to echo, ms", 30),
            (tui_metrics.idle, "memory (PSS), MB", 1),
        ):
            pairs = [[next(metric(bench))[label] for bench in both] for _ in range(runs)]
            first, second = map(statistics.median, zip(*pairs, strict=True))
            print(f"{label}: {first:.1f} with it unused, {second:.1f} without it, ratio {first / second:.2f}")


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Embedder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"{'chunks':>8}{'ingest, s':>11}{'memory, MB':>12}{'query, ms':>11}{'check':>7}{'bare scan':>11}{'ratio':>7}")
    for chunks in (10_000, 100_000):
        with open_bench(agents.available()[0]) as bench:
            bench.configure({"rag": {"embedding": {"baseURL": f"http://127.0.0.1:{server.server_port}", "batch": 100}}})
            seconds, memory = ingest(bench, chunks)
            ours, check, bare = query_ms(bench)
            row = f"{chunks:>8}{seconds:>11.1f}{memory:>12.1f}{ours:>11.1f}{check / ours:>7.0%}"
            print(f"{row}{bare:>11.1f}{ours / bare:>7.2f}")
            if chunks == 100_000:
                unused(bench)
    with open_bench(agents.available()[0]) as bench:
        freshness(bench)


if __name__ == "__main__":
    main()
