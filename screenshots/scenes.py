"""What the pictures of an approval, the inbox and a marketplace need, and the demo model does not have."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "benches"))

from mock_model import MockModel
from replies import Reply, ToolCall, Usage

FIX = {
    "path": "src/cart.rs",
    "old_string": "Some(total / items.len() as u64)",
    "new_string": "total.checked_div(items.len() as u64)",
}
# The demo model edits a scratch file in the home folder. This edits one in the project.
APPROVAL_REPLIES = [
    Reply(tool_calls=[ToolCall("read_file", {"path": "src/cart.rs"})], usage=Usage(prompt=2500, completion=20)),
    Reply(
        "`mean_price` divides by the item count, so it **panics on an empty cart**.",
        tool_calls=[ToolCall("edit_file", FIX)],
        usage=Usage(prompt=2700, completion=70, cached=2500),
    ),
]
# Each scheduled prompt, with its result.
JOBS = {
    "Summarise yesterday's commits": "Three commits: the empty cart is fixed, and receipts show a total.",
    "List what is left to do": "One TODO is left: README.md does not describe the checkout.",
}
PLUGINS = {
    "changelog": "Drafts release notes from the commits since a tag",
    "migrations": "Writes and checks database migrations",
    "test-writer": "Adds tests for the lines that a change leaves uncovered",
    "word-count": "Counts words, and shortens a text to fit",
}


@contextlib.contextmanager
def scripted_model(replies: Sequence[Reply], ui: dict[str, str]) -> Iterator[str]:
    """Yields the settings of a model that gives these replies in order, at an example price."""
    remaining = iter(replies)
    with MockModel(lambda _: next(remaining)) as server:
        price = {"input": 3, "output": 15, "cacheRead": 0.3}
        yield json.dumps({"model": {"name": "scripted", "baseURL": server.base_url, "price": price}, "ui": ui})


def job_replies() -> list[Reply]:
    return [Reply(result) for result in JOBS.values()]


def add_marketplace(folder: Path) -> None:
    """Writes only the catalogue, since browsing fetches no plugin."""
    plugins = [
        {"name": name, "source": {"source": "url", "url": f"https://git.example.com/{name}.git"}, "description": text}
        for name, text in PLUGINS.items()
    ]
    (folder / ".claude-plugin").mkdir(parents=True)
    (folder / ".claude-plugin/marketplace.json").write_text(json.dumps({"name": "team", "plugins": plugins}))
