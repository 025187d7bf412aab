"""nDCG@10 of keywords, vectors and their blend, on a small set in English and Chinese that a model wrote and labelled.

Usage: DEEPTHINK_BIN=target/release/deepthink-tui python benches/relevance.py MODEL_FOLDER [SET_FOLDER]
Another set has the two files of retrieval/.
"""

from __future__ import annotations

import json
import math
import statistics
import sys
from pathlib import Path

import agents
from bench import open_bench

SET = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).resolve().parent / "retrieval"
WEIGHTS = {"keywords": "0", "vectors": "1", "blend": "0.7"}


def rows(name: str) -> list[list[str]]:
    return [line.split("\t") for line in (SET / name).read_text(encoding="utf-8").splitlines()]


def ndcg(found: list[str], relevant: list[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    return sum(gain for gain, name in zip(gains, found, strict=False) if name in relevant) / sum(gains[: len(relevant)])


def main() -> None:
    questions, scores = rows("questions.tsv"), {}
    with open_bench(agents.available()[0]) as bench:
        bench.configure({"rag": {"embedding": {"folder": str(Path(sys.argv[1]).resolve())}}})
        for name, text in rows("passages.tsv"):
            (bench.setup.project / name).write_text(text, encoding="utf-8")
        bench.run("rag", "ingest", ".")
        for method, weight in WEIGHTS.items():
            asked = "".join(f"{text}\n" for _, text, _ in questions)
            answers = bench.run("rag", "search", "-", "--top", "10", "--vector-weight", weight, text=asked).splitlines()
            found = [[hit["source"] for hit in json.loads(answer)] for answer in answers]
            scores[method] = [ndcg(hits, row[2].split()) for hits, row in zip(found, questions, strict=True)]
    print(f"{'':<12}{'n':>4}" + "".join(f"{method:>10}" for method in WEIGHTS))
    for kind in [*dict.fromkeys(row[0] for row in questions), "all"]:
        chosen = [at for at, row in enumerate(questions) if kind in (row[0], "all")]
        means = (statistics.mean(scores[method][at] for at in chosen) for method in WEIGHTS)
        print(f"{kind:<12}{len(chosen):>4}" + "".join(f"{mean:>10.3f}" for mean in means))


if __name__ == "__main__":
    main()
