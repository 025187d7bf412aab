"""Ingest time and memory at 10,000 and 100,000 chunks, and a query against a bare sqlite-vec scan of the same file.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/knowledge.py
Needs `pip install apsw sqlite-vec==0.1.9`. The words are synthetic, with Zipf's frequencies; the vectors random.
"""

from __future__ import annotations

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
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import agents
import tui_metrics
from bench import Bench, open_bench

DIMENSIONS, CHUNKS_PER_FILE, WORDS_PER_CHUNK, QUESTIONS = 384, 20, 80, 40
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


def query_ms(bench: Bench) -> tuple[float, float]:
    """Ours, from question to answer, and the bare scan; taken in turn."""
    path = next(Path(bench.env["DEEPTHINK_HOME"]).glob("projects/*/knowledge.db"))
    database = importlib.import_module("apsw").Connection(str(path))
    database.enable_load_extension(True)
    database.load_extension(importlib.import_module("sqlite_vec").loadable_path())
    database.execute(f"PRAGMA mmap_size = {1 << 34}").fetchall()
    command = [*bench.agent.program, "rag", "search", "-", "--top", "10"]
    pipe, ours, bare = subprocess.PIPE, [], []
    with subprocess.Popen(command, cwd=bench.setup.project, env=bench.env, stdin=pipe, stdout=pipe) as process:
        assert process.stdin and process.stdout
        for _ in range(QUESTIONS):
            vector, started = struct.pack(f"{DIMENSIONS}f", *json.loads(DICE.choice(VECTORS))), time.monotonic()
            os.write(process.stdin.fileno(), f"{prose(8)}\n".encode())
            process.stdout.readline()
            answered = time.monotonic()
            database.execute("SELECT rowid FROM documents_vectors WHERE vector MATCH ? AND k = 10", [vector]).fetchall()
            ours.append(answered - started)
            bare.append(time.monotonic() - answered)
    return statistics.median(ours) * 1000, statistics.median(bare) * 1000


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
    print(f"{'chunks':>8}{'ingest, s':>11}{'memory, MB':>12}{'query, ms':>11}{'bare scan':>11}{'ratio':>7}")
    for chunks in (10_000, 100_000):
        with open_bench(agents.available()[0]) as bench:
            bench.configure({"rag": {"embedding": {"baseURL": f"http://127.0.0.1:{server.server_port}", "batch": 100}}})
            (seconds, memory), (ours, bare) = ingest(bench, chunks), query_ms(bench)
            print(f"{chunks:>8}{seconds:>11.1f}{memory:>12.1f}{ours:>11.1f}{bare:>11.1f}{ours / bare:>7.2f}")
            if chunks == 100_000:
                unused(bench)


if __name__ == "__main__":
    main()
