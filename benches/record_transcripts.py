"""Has the real Codex, pi and opencode hold one short conversation with the mock, and saves their transcripts.

The tests import those in tests/fixtures/transcripts. Paths are replaced, and the agents' own prompts are cut.

Usage: PEERS_DIR=FOLDER python benches/record_transcripts.py OUTPUT_FOLDER [AGENT...]
"""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

import agents
from bench import Bench, open_bench
from isolation import enter_private_network
from replies import Json, Reply, history, offers_tools, tool_results

PROMPTS = ("Read both price lists.", "哪个更贵？")
FILES = {"tea.txt": "green tea: 3 yuan\n", "coffee.txt": "coffee: 5 yuan\n"}
PLACEHOLDER = "(left out)"
# Nothing that is said in the conversation is this long.
MAX_TEXT_LENGTH = 200
# The fields that hold an agent's system prompt, the descriptions of its tools, or facts about the machine.
OWN_FIELDS = {"base_instructions", "sections", "toolsAdded", "dynamic_tools", "state"}
# An importer tells by its first line that the agent has injected a message, so that line stays.
OPENING = re.compile(r"<[\w ]+>|# AGENTS\.md")


def converse(bench: Bench) -> None:
    """The first turn makes two calls at once. The second is in a new process, which has resumed the session."""

    def answer(request: Json) -> Reply:
        if not offers_tools(request):
            return Reply("Price lists")
        if not tool_results(request):
            calls = [bench.agent.read_file(Path(name)) for name in FILES]
            return Reply("I will read them.", reasoning="Two files, so two calls.", tool_calls=calls)
        is_second_turn = PROMPTS[1] in json.dumps(history(request), ensure_ascii=False)
        return Reply("咖啡更贵。" if is_second_turn else "Tea is 3 and coffee is 5.")

    for name, content in FILES.items():
        (bench.setup.project / name).write_text(content)
    bench.mock.script = answer
    resume = ["resume", "--last"] if bench.agent.name == "codex" else bench.agent.resume_args
    for prompt, more in zip(PROMPTS, ([], resume), strict=True):
        bench.run(*bench.agent.headless_args, *more, prompt)


def shortened(value: object, own_fields: set[str]) -> object:
    if isinstance(value, dict):
        return {key: PLACEHOLDER if key in own_fields else shortened(item, own_fields) for key, item in value.items()}
    if isinstance(value, list):
        return [shortened(item, own_fields) for item in value]
    if isinstance(value, str) and len(value) > MAX_TEXT_LENGTH and not any(map(value.__contains__, FILES.values())):
        opening = OPENING.match(value)
        return f"{opening[0]}\n{PLACEHOLDER}" if opening else PLACEHOLDER
    return value


def save(bench: Bench, folder: Path) -> None:
    def without_paths(text: str) -> str:
        root = str(bench.setup.home.parent)
        return text.replace(root, "/example").replace(root.lstrip("/"), "example")

    if bench.agent.name == "opencode":
        [session] = json.loads(bench.run("session", "list", "--format", "json"))
        document = shortened(json.loads(without_paths(bench.run("export", session["id"]))), set())
        (folder / "opencode.json").write_text(json.dumps(document, ensure_ascii=False, indent=2) + "\n")
        return
    [path] = bench.setup.home.glob(".*/**/sessions/**/*.jsonl")
    records = [shortened(json.loads(line), OWN_FIELDS) for line in without_paths(path.read_text()).splitlines()]
    lines = [json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records]
    (folder / f"{bench.agent.name}.jsonl").write_text("".join(lines))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if not enter_private_network():
        sys.exit("This needs a network namespace, so that the agents can reach only the mock.")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    names = sys.argv[2:] or ["codex", "pi", "opencode"]
    for agent in agents.available():
        if agent.name in names:
            with open_bench(agent) as bench:
                converse(bench)
                save(bench, folder)


if __name__ == "__main__":
    main()
