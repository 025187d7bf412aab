"""What the packaging scripts share: the project's places, and the pinned tools."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

NAME = "deepthink-tui"
WINDOWS = os.name == "nt"
PROGRAM = f"{NAME}.exe" if WINDOWS else NAME
ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ROOT / "target" / "packages"
TOOLS = ROOT / "target" / "packaging-tools"


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> None:
    """Shows a command and runs it, with `env` added to the environment. Its failure ends the script."""
    words = [str(word) for word in command]
    print("+", shlex.join(words), flush=True)
    try:
        status = subprocess.run(words, cwd=cwd, env={**os.environ, **(env or {})}, check=False).returncode
    except FileNotFoundError:
        sys.exit(f"{words[0]} is needed, and is not on the PATH")
    if status != 0:
        sys.exit(f"{words[0]} exited with {status}")


def tool(name: str) -> Path:
    """A program from requirements.txt, installed into an environment of its own."""
    environment = TOOLS / "venv"
    programs = environment / ("Scripts" if WINDOWS else "bin")
    if not programs.exists():
        run(sys.executable, "-m", "venv", environment)
    requirements = Path(__file__).resolve().with_name("requirements.txt")
    run(programs / "python", "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", requirements)
    return programs / name
