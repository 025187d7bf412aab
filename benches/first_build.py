"""Times `cargo build` against the first release's `cargo build --release`, each from an empty target folder.

Usage: python benches/first_build.py
A shared host's speed drifts within minutes, so the builds take turns, and each counts only the time that it ran.
"""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "b97b958"
# Turns in this proportion end together. They are long because each one starts with cold processor caches.
OUR_TURN_SECONDS, FIRST_RELEASE_TURN_SECONDS = 8, 20


class Build:
    """A build that runs only during its turns."""

    def __init__(self, source: Path, target: Path, turn_seconds: int, *options: str) -> None:
        subprocess.run(["cargo", "fetch", "--locked", "--quiet"], cwd=source, check=True)
        command = ["cargo", "build", "--locked", "--quiet", "--target-dir", str(target), *options]
        self.process = subprocess.Popen(command, cwd=source, start_new_session=True)
        os.killpg(self.process.pid, signal.SIGSTOP)
        self.turn_seconds = turn_seconds
        self.seconds = 0.0

    def is_done(self) -> bool:
        return self.process.poll() is not None

    def take_turn(self) -> None:
        started = time.monotonic()
        os.killpg(self.process.pid, signal.SIGCONT)
        try:
            assert self.process.wait(self.turn_seconds) == 0, "the build failed"
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGSTOP)
        self.seconds += time.monotonic() - started


def run_in_turns(builds: list[Build]) -> None:
    try:
        while unfinished := [build for build in builds if not build.is_done()]:
            for build in unfinished:
                build.take_turn()
    finally:
        for build in builds:
            if not build.is_done():
                os.killpg(build.process.pid, signal.SIGKILL)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.check_output(["git", "archive", "--prefix=first/", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        first = Build(folder / "first", folder / "first-target", FIRST_RELEASE_TURN_SECONDS, "--release")
        ours = Build(ROOT, folder / "target", OUR_TURN_SECONDS)
        run_in_turns([ours, first])
    print(f"{ours.seconds:.0f} s against {first.seconds:.0f} s, a ratio of {ours.seconds / first.seconds:.3f}")


if __name__ == "__main__":
    main()
