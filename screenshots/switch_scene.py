"""A home folder with a set-up from each of the five other agents, for the picture of /switch."""

from __future__ import annotations

import json
import re
from pathlib import Path

HOOKS = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}]}
SKILLS = ("changelog", "deploy", "release", "review", "triage")
TEXTS = {
    ".claude/CLAUDE.md": "Be terse.",
    ".claude/agents/auditor.md": f"---\ndescription: Audits\nhooks: {json.dumps(HOOKS)}\n---\nOnly read.",
    ".codex/AGENTS.md": "Run the tests before you finish.",
    ".codex/config.toml": "[mcp_servers.docs]\ncommand = 'docs-server'\nenabled = false",
    ".codex/rules/default.rules": "prefix_rule(['git', 'push'], 'forbidden')\nprefix_rule(['ls'])",
    ".config/opencode/agents/tidy.md": "---\ndescription: Tidies\n---\nRemove dead code.",
    ".gemini/GEMINI.md": "Answer in the language of the question.",
    ".gemini/commands/explain.toml": "prompt = 'Explain {{args}}'",
    ".pi/agent/extensions/status.ts": "",
    ".pi/agent/prompts/commit.md": "Commit what is staged.",
    "shop/CLAUDE.md": "Prices are in cents.",
} | {f".claude/skills/{name}/SKILL.md": f"---\ndescription: For a {name}\n---\nDo it." for name in SKILLS}
SETTINGS = {
    ".claude/settings.json": {
        "permissions": {"deny": ["Bash(rm -rf *)", "Read(.env)"], "allow": ["Bash(cargo test *)"]},
        "hooks": HOOKS,
        "skillOverrides": {"release": "off"},
    },
    ".config/opencode/opencode.json": {"permission": {"bash": {"npm publish *": "ask"}}},
    ".gemini/settings.json": {"mcp": {"allowed": ["github"]}, "mcpServers": {"maps": {"command": "maps-server"}}},
}


def add_files(home: Path) -> None:
    files = TEXTS | {name: json.dumps(settings) for name, settings in SETTINGS.items()}
    project = str(home / "shop")
    for number in range(3):
        session = f"0b9d7c1e-4a52-4f0e-9a55-2f6d1c3b8e7{number}"
        message = {"role": "user", "content": "Fix the cart's total"}
        record = {
            "type": "user",
            "uuid": "a",
            "parentUuid": None,
            "sessionId": session,
            "cwd": project,
            "message": message,
        }
        files[f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', project)}/{session}.jsonl"] = json.dumps(record) + "\n"
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
