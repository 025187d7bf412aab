"""Passages a second of the local embedder and of ONNX Runtime, taken in turn on the same passages and cores.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/embedding.py MODEL_FOLDER [PASSAGES] [ROUNDS]
Needs `pip install onnxruntime 'tokenizers<1' numpy huggingface_hub`, and the model in both formats:
    hf download sentence-transformers/all-MiniLM-L6-v2 --local-dir MODEL_FOLDER \\
        config.json tokenizer.json model.safetensors sentence_bert_config.json
    hf download Xenova/all-MiniLM-L6-v2 --local-dir MODEL_FOLDER onnx/model.onnx

Our time is all of `rag ingest`, with starting, loading the model, and reading and indexing the files. ONNX Runtime's is
only tokenising, inference in fp32 and pooling, with the passages sorted by length and its best batch size.
"""

from __future__ import annotations

import importlib
import json
import os
import random
import statistics
import sys
import time
from pathlib import Path

import agents
from bench import open_bench

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
TUNING_PASSAGES = 128
CHECKED_PASSAGES = 64
MAX_DIFFERENCE = 1e-4
TARGET_RATIO = 0.7
# A longer passage could be cut into two pieces, and we would then embed other texts than ONNX Runtime does.
MAX_PASSAGE_CHARACTERS = 700

Vectors = list[list[float]]


class OnnxEmbedder:
    def __init__(self, model: Path, cores: int) -> None:
        runtime = importlib.import_module("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = cores
        self.session = runtime.InferenceSession(str(model / "onnx/model.onnx"), options, ["CPUExecutionProvider"])
        self.numpy = importlib.import_module("numpy")
        self.tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(str(model / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(json.loads((model / "config.json").read_text())["max_position_embeddings"])

    def tokenise(self, passages: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch(passages)]

    def embed(self, passages: list[str], batch_size: int) -> Vectors:
        tokens = self.tokenise(passages)
        order = sorted(range(len(tokens)), key=lambda index: len(tokens[index]))
        vectors: dict[int, list[float]] = {}
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            vectors.update(zip(batch, self.embed_batch([tokens[index] for index in batch]), strict=True))
        return [vectors[index] for index in range(len(tokens))]

    def embed_batch(self, batch: list[list[int]]) -> Vectors:
        ids = self.numpy.zeros((len(batch), max(map(len, batch))), "int64")
        mask = self.numpy.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": self.numpy.zeros_like(ids)}
        hidden = self.session.run(None, inputs)[0]
        return [hidden[row, : len(tokens)].mean(axis=0).tolist() for row, tokens in enumerate(batch)]

    def speed(self, passages: list[str], batch_size: int) -> float:
        started = time.monotonic()
        self.embed(passages, batch_size)
        return len(passages) / (time.monotonic() - started)


def make_passages(count: int) -> list[str]:
    """Distinct passages of one to six of the English notes in retrieval/."""
    rows = (Path(__file__).resolve().parent / "retrieval/passages.tsv").read_text(encoding="utf-8").splitlines()
    notes = [row.split("\t")[1] for row in rows if row.isascii()]
    dice = random.Random(1)
    texts = (" ".join(dice.sample(notes, dice.randint(1, 6))) for _ in range(count))
    return [f"Note {number}. {text}"[:MAX_PASSAGE_CHARACTERS].strip() for number, text in enumerate(texts)]


def our_speed(model: Path, passages: list[str]) -> float:
    with open_bench(agents.available()[0]) as bench:
        bench.configure({"rag": {"embedding": {"folder": str(model)}}})
        for number, passage in enumerate(passages):
            (bench.setup.project / f"{number}.txt").write_text(passage)
        started = time.monotonic()
        bench.run("rag", "ingest", ".")
        seconds = time.monotonic() - started
        if json.loads(bench.run("rag", "status", "--json"))["embedded"] != len(passages):
            raise RuntimeError("not every passage was embedded")
    return len(passages) / seconds


def our_vectors(model: Path, passages: list[str]) -> Vectors:
    """Asks the child process that an ingest starts."""
    with open_bench(agents.available()[0]) as bench:
        vectors: Vectors = json.loads(bench.run("helper", "embed", str(model), text=f"{json.dumps(passages)}\n"))["Ok"]
    return vectors


def largest_difference(ours: Vectors, theirs: Vectors) -> float:
    return max(abs(a - b) for pair in zip(ours, theirs, strict=True) for a, b in zip(*pair, strict=True))


def main() -> None:
    model = Path(sys.argv[1]).resolve()
    passages = make_passages(int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 3
    cores = len(os.sched_getaffinity(0))
    onnx = OnnxEmbedder(model, cores)
    lengths = [len(tokens) for tokens in onnx.tokenise(passages)]
    print(f"{len(passages)} passages of {min(lengths)} to {max(lengths)} tokens, {cores} cores")

    checked = passages[:CHECKED_PASSAGES]
    difference = largest_difference(our_vectors(model, checked), onnx.embed(checked, 1))
    print(f"largest difference in a component, over {len(checked)} vectors: {difference:.1e}")
    if difference > MAX_DIFFERENCE:
        sys.exit("the vectors do not agree")

    # Neighbours in length need as little padding as they do in the whole run.
    middle = max(0, len(passages) - TUNING_PASSAGES) // 2
    sample = sorted(passages, key=len)[middle : middle + TUNING_PASSAGES]
    speeds = {size: onnx.speed(sample, size) for size in BATCH_SIZES}
    print("ONNX Runtime by batch size:", ", ".join(f"{size}: {speed:.1f}" for size, speed in speeds.items()))
    batch_size = max(speeds, key=lambda size: speeds[size])

    pairs = [(our_speed(model, passages), onnx.speed(passages, batch_size)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"passages a second: {ours:.1f}, ONNX Runtime {theirs:.1f}, ratio {ours / theirs:.2f}")
    if ours / theirs < TARGET_RATIO:
        sys.exit(f"the ratio is below {TARGET_RATIO}")


if __name__ == "__main__":
    main()
