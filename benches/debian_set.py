"""Makes two sets for relevance.py from Debian's package descriptions, on which the ranking was not tuned.

Usage: python benches/debian_set.py TRANSLATION_EN TRANSLATION_ZH_CN FOLDER
The two files are apt's, from a release's main/i18n/. A package's one-line summary is the question, and its long
description the one right passage. FOLDER/en has the English passages, and FOLDER/zh the Chinese.
"""

from __future__ import annotations

import random
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

QUESTIONS, OTHER_PASSAGES, SHORTEST_PASSAGE, OPENING = 200, 400, 80, 30


class Description(NamedTuple):
    summary: str
    passage: str


def read(path: str) -> dict[str, Description]:
    """By the checksum of the English. Packages of one family share their opening, so they are left out."""
    found = {}
    for stanza in Path(path).read_text(encoding="utf-8").strip().split("\n\n"):
        _, checksum, summary, *lines = stanza.split("\n")
        passage = " ".join(" ".join(line for line in lines if line != " .").split())
        found[checksum.partition(": ")[2]] = Description(" ".join(summary.partition(": ")[2].split()), passage)
    openings = Counter(it.passage[:OPENING] for it in found.values())
    return {
        key: it
        for key, it in found.items()
        if len(it.passage) >= SHORTEST_PASSAGE and openings[it.passage[:OPENING]] == 1
    }


def main() -> None:
    english, chinese, dice = read(sys.argv[1]), read(sys.argv[2]), random.Random(1)
    both = sorted(english.keys() & chinese.keys())
    asked, others = dice.sample(both, QUESTIONS), dice.sample(sorted(english.keys() - chinese.keys()), OTHER_PASSAGES)
    for language, texts, keys in (("en", english, both + others), ("zh", chinese, both)):
        folder = Path(sys.argv[3]) / language
        folder.mkdir(parents=True, exist_ok=True)
        passages = (f"{key}\t{texts[key].passage}\n" for key in keys)
        askers = (("English", english), ("Chinese", chinese))
        questions = (f"{kind}\t{asker[key].summary}\t{key}\n" for kind, asker in askers for key in asked)
        (folder / "passages.tsv").write_text("".join(passages), encoding="utf-8")
        (folder / "questions.tsv").write_text("".join(questions), encoding="utf-8")
        print(f"{folder}: {len(keys)} passages")


if __name__ == "__main__":
    main()
