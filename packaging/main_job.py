"""Checks that a program reads, edits a CRLF file, runs a command, resumes and rewinds, against a mock model."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "benches"))

from mock_model import MockModel
from replies import Json, Reply, ToolCall, history, offers_tools, tool_results

TIMEOUT_SECONDS = 120
EDITED_FILE = "笔记 notes.txt"
BEFORE = "第一行\r\ncolour: red\r\nlast line\r\n".encode()
AFTER = BEFORE.replace(b"red\r\nlast", b"blue\r\nfinal")
CALLS = [
    ToolCall("read_file", {"path": EDITED_FILE}),
    ToolCall("edit_file", {"path": EDITED_FILE, "old_string": "red\nlast", "new_string": "blue\nfinal"}),
    # Bash and PowerShell both understand it.
    ToolCall("bash", {"command": "echo from-the-shell > made.txt; cat made.txt"}),
]
ANSWER = "All done."
# What a program and its shell need to start. All but the first are Windows's.
INHERITED = ["PATH", "PATHEXT", "COMSPEC", "SYSTEMDRIVE", "SYSTEMROOT", "WINDIR", "PROGRAMFILES", "PSMODULEPATH"]


@dataclass(frozen=True)
class Installed:
    program: Path
    project: Path
    env: dict[str, str]

    def run(self, *arguments: str) -> str:
        command = [str(self.program), *arguments]
        done = subprocess.run(
            command, cwd=self.project, env=self.env, input=b"", capture_output=True, timeout=TIMEOUT_SECONDS
        )
        said = (done.stdout + done.stderr).decode(errors="replace")
        expect(done.returncode == 0, f"`{' '.join(arguments)}` exited with {done.returncode}", said)
        return done.stdout.decode()

    def turn_over_rpc(self, prompt: str) -> str:
        """Runs a turn, allows what it asks, and returns the session's id."""
        pipe = subprocess.PIPE
        events: list[Json] = []
        with subprocess.Popen([self.program, "rpc"], cwd=self.project, env=self.env, stdin=pipe, stdout=pipe) as child:
            commands, lines = child.stdin, child.stdout
            assert commands and lines

            def send(command: Json) -> None:
                commands.write(json.dumps(command).encode() + b"\n")
                commands.flush()

            watchdog = threading.Timer(TIMEOUT_SECONDS, child.kill)
            watchdog.daemon = True
            watchdog.start()
            send({"type": "send", "text": prompt})
            for event in map(json.loads, lines):
                events.append(event)
                if event["type"] == "approval":
                    send({"type": "answer", "approval": event["approval"], "answer": "once"})
                elif event["type"] == "result":
                    commands.close()
        watchdog.cancel()
        results = [event["result"] for event in events if event["type"] == "result"]
        expect(results == [ANSWER] and child.returncode == 0, "the turn did not end well", (child.returncode, events))
        return str(events[0]["session_id"])


def expect(holds: bool, complaint: str, seen: object) -> None:
    if not holds:
        sys.exit(f"{complaint}: {seen!a}")


def script(request: Json) -> Reply:
    step = len(tool_results(request))
    return Reply(tool_calls=[CALLS[step]]) if offers_tools(request) and step < len(CALLS) else Reply(ANSWER)


def latest_request(model: MockModel) -> Json:
    return [exchange.request for exchange in model.exchanges if offers_tools(exchange.request)][-1]


def do_main_job(installed: Installed, model: MockModel) -> None:
    edited, made = installed.project / EDITED_FILE, installed.project / "made.txt"
    edited.write_bytes(BEFORE)

    session = installed.turn_over_rpc("Make it blue.")
    first_turn = latest_request(model)
    read, edit, command = (str(result["content"]) for result in tool_results(first_turn))
    expect("第一行" in read, "the read did not give the file", read)
    expect(edited.read_bytes() == AFTER, "the edit went wrong", (edit, edited.read_bytes()))
    expect(made.exists() and "from-the-shell" in command, "the command did not run", command)

    answer = installed.run("--resume", session, "--print", "Anything else?")
    expect(answer.strip() == ANSWER, "the resumed session did not answer", answer)
    earlier, resumed = history(first_turn), history(latest_request(model))
    expect(len(resumed) > len(earlier) and resumed[: len(earlier)] == earlier, "the resume lost history", resumed)

    report = installed.run("sessions", "rewind", session, "start")
    expect(edited.read_bytes() == BEFORE and not made.exists(), "the rewind did not restore the files", report)
    report = installed.run("sessions", "rewind", session, "undo")
    expect(edited.read_bytes() == AFTER and made.exists(), "the rewind was not undone", report)


def check(program: Path) -> None:
    """Ends the script, with the reason, unless the program does the job."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary, MockModel(script) as model:
        home, project, scratch = (Path(temporary).resolve() / name for name in ("home", "project", "tmp"))
        for folder in (home, project, scratch):
            folder.mkdir()
        env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        env |= dict.fromkeys(["HOME", "USERPROFILE"], str(home))
        env |= dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(scratch))
        env |= {
            "DEEPTHINK_HOME": str(home / ".deepthink"),
            "DEEPTHINK_BASE_URL": model.base_url,
            "DEEPTHINK_MODEL": "mock",
        }
        installed = Installed(program.absolute(), project, env)
        version = installed.run("--version").strip()
        do_main_job(installed, model)
    print(f"{version} read, edited, ran a command, resumed and rewound.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program
    if not program.is_file():
        parser.error(f"{program} is not a file")
    check(program)


if __name__ == "__main__":
    main()
