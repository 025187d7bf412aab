"""Runs the real program in tmux, on the demo model or a scripted one, and saves pictures of its screen.

Usage: python screenshots/render.py [BINARY]
Needs tmux, `pip install pillow pyte`, and the DejaVu and Noto CJK fonts.
"""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import review_scene
import scenes
import switch_scene
from picture import DARK, LIGHT, Palette, draw
from PIL.Image import Image

HERE = Path(__file__).resolve().parent
WAIT_SECONDS, STILL_SECONDS = 20, 0.3


@dataclass(frozen=True)
class Window:
    socket: Path
    columns: int
    rows: int

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self.socket), *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def type(self, text: str) -> None:
        self.tmux("send-keys", "-l", "--", text)

    def press(self, key: str) -> None:
        self.tmux("send-keys", key)

    def say(self, text: str, until: str) -> None:
        self.type(text)
        self.press("Enter")
        self.wait_for(until)

    def finish(self, text: str) -> None:
        self.say(text, until="Esc stop")
        self.wait_for("? keys")

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while text not in (screen := self.tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{text!r} never appeared on:\n{screen}")
            time.sleep(0.02)

    def wait_until_still(self) -> None:
        """Code gets its colours a moment after it is drawn."""
        earlier = ""
        while (screen := self.tmux("capture-pane", "-p", "-e")) != earlier:
            earlier = screen
            time.sleep(STILL_SECONDS)

    def picture(self, palette: Palette = DARK) -> Image:
        x, y, visible = map(int, self.tmux("display", "-p", "#{cursor_x} #{cursor_y} #{cursor_flag}").split())
        screen = self.tmux("capture-pane", "-p", "-e", "-N")
        return draw(screen, (self.columns, self.rows), (x, y) if visible else None, palette)

    def save(self, path: Path, palette: Palette = DARK) -> None:
        self.picture(palette).save(path, optimize=True)


@contextlib.contextmanager
def launch(
    binary: Path,
    columns: int,
    rows: int,
    settings: str = "{}",
    flags: Sequence[str] = (),
    prepare: Callable[[Path], None] | None = None,
) -> Iterator[Window]:
    """The program in a throwaway home and project, with nothing of this machine's environment."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        project = home / "shop"
        (project / "src").mkdir(parents=True)
        shutil.copy(HERE.parent / "assets/demo/cart.rs", project / "src")
        (project / "README.md").write_text("# Shop\n\nTODO: describe the checkout.\n")
        (home / ".deepthink").mkdir()
        (home / ".deepthink/config.json").write_text(settings)
        if prepare:
            prepare(home)
        environment = [f"HOME={home}", "PATH=/usr/bin:/bin", "TERM=tmux-256color", "COLORTERM=truecolor"]
        window = Window(home / "tmux", columns, rows)
        size = ["-x", str(columns), "-y", str(rows)]
        window.tmux("new-session", "-d", *size, "-c", str(project), "env", "-i", *environment, str(binary), *flags)
        try:
            window.wait_for("deepthink")
            yield window
        finally:
            window.tmux("kill-server")


def main() -> None:
    binary = Path(sys.argv[1] if len(sys.argv) > 1 else HERE.parent / "target/release/deepthink-tui").resolve()
    with launch(binary, 132, 30) as window:
        window.say("test parallel", until="order of the calls")
        window.say("test edit", until="y yes")
        window.press("y")
        window.wait_for("? keys")
        window.say("test bash", until="│ step 2 of 3")
        window.save(HERE / "chat.png")
    with launch(binary, 150, 32, flags=["--permission-mode", "auto"]) as window:
        window.say("read README.md", until="describe the checkout")
        window.wait_for("? keys")
        window.say("test bash", until="The command printed")
        window.wait_for("? keys")
        window.say("/rewind 5", until="Moved to before")
        window.wait_for("Enter send")
        window.press("C-u")
        window.say("test rewind", until="so you can return")
        window.wait_for("? keys")
        window.say("/tree", until="by turn")
        window.press("Tab")
        window.type("kkkk")
        window.wait_for("A rewind to here would")
        window.wait_until_still()
        window.save(HERE / "tree.png")
    with launch(binary, 110, 32, flags=["--permission-mode", "auto"]) as window:
        window.say("read README.md", until="describe the checkout")
        window.wait_for("? keys")
        window.say("test context", until="brings it back")
        window.wait_for("? keys")
        window.say("/context", until="likely cached")
        window.type("kk")
        window.wait_for("d frees")
        window.save(HERE / "context.png")
    with launch(binary, 132, 32) as window:
        window.say("compare Hono, Fastify and Express", until="3 agents at work")
        window.press("F3")
        window.wait_for("3 running")
        window.press("Enter")
        window.wait_for("Being a script")
        window.save(HERE / "subagents.png")
    with launch(binary, 110, 26, flags=["--permission-mode", "auto"]) as window:
        for prompt in ("read README.md", "test parallel", "test cache"):
            window.finish(prompt)
        window.say("/cost", until="Total of")
        window.save(HERE / "cost.png")
    with open_approval(binary, 124, 24, {}) as window:
        window.save(HERE / "approval.png")
    with open_approval(binary, 80, 24, {"theme": "light"}) as window:
        window.save(HERE / "light.png", LIGHT)
    with launch(binary, 132, 30, '{"ui": {"language": "zh"}}') as window:
        window.say("测试并发", until="Esc 停止")
        window.wait_for("? 按键")
        window.say("测试编辑", until="y 是")
        window.press("y")
        window.wait_for("? 按键")
        window.say("测试bash", until="│ step 2 of 3")
        window.save(HERE / "chinese.png")
    save_first_rewind(binary)
    save_inbox(binary)
    save_marketplace(binary)
    with open_review(binary, 196, 26, {}) as window:
        window.save(HERE / "review.png")
    with launch(binary, 88, 18, flags=["--permission-mode", "auto"]) as window:
        window.say("/race", until="3 at once")
        window.press("Enter")
        window.wait_for("review and keep")
        window.press("Enter")
        window.wait_for("The check passed")
        window.press("Up")
        window.wait_for("The check failed")
        window.save(HERE / "race.png")
    with open_switch(binary, 112, 31, "{}") as window:
        window.save(HERE / "switch.png")
    animate(binary)


@contextlib.contextmanager
def open_review(binary: Path, columns: int, rows: int, ui: dict[str, str]) -> Iterator[Window]:
    """The review of two turns, with one file seen and a comment on the next."""
    flags = ["--permission-mode", "auto"]
    with review_scene.scripted_model(ui) as settings, launch(binary, columns, rows, settings, flags) as window:
        review_scene.add_files(window.socket.parent / "shop")
        for prompt, answer in review_scene.TURNS:
            window.say(prompt, until=answer)
            window.wait_until_still()
        window.say("/diff", until="@@")
        window.type(" ")
        window.wait_for("max(len")
        window.type("c")
        window.say("return None here, not zero", until="! return None")
        window.wait_until_still()
        yield window


@contextlib.contextmanager
def open_switch(binary: Path, columns: int, rows: int, settings: str) -> Iterator[Window]:
    """The report on a set-up from all five agents, with a skill that is switched off selected."""
    with launch(binary, columns, rows, settings, prepare=switch_scene.add_files) as window:
        window.wait_for("F6")
        window.press("F6")
        window.wait_for("deploy")
        window.type("jjjjj")
        window.wait_until_still()
        yield window


@contextlib.contextmanager
def open_approval(binary: Path, columns: int, rows: int, ui: dict[str, str]) -> Iterator[Window]:
    with (
        scenes.scripted_model(scenes.APPROVAL_REPLIES, ui) as settings,
        launch(binary, columns, rows, settings) as window,
    ):
        window.say("fix the crash on an empty cart", until="y yes")
        window.wait_until_still()
        yield window


def save_first_rewind(binary: Path) -> None:
    """Follows the steps of docs/getting-started.md."""
    with launch(binary, 80, 20, flags=["--demo"]) as window:
        window.say("test rewind", until="y yes")
        window.press("y")
        window.wait_for("average_price")
        window.wait_for("y yes")
        window.press("y")
        window.wait_for("? keys")
        window.say("/tree", until="by turn")
        window.press("Up")
        window.press("Enter")
        window.wait_for("chat and files")
        window.wait_until_still()
        window.save(HERE / "rewind.png")


def save_inbox(binary: Path) -> None:
    with scenes.scripted_model(scenes.job_replies(), {}) as settings, launch(binary, 100, 10, settings) as window:
        jobs = [f"in 1s {prompt}" for prompt in scenes.JOBS]
        for unread, job in enumerate([*jobs, "remind in 1s Take the tea off"], start=1):
            window.say(f"/cron {job}", until=f"{unread} unread")
        window.say("/inbox", until="mark all as read")
        window.save(HERE / "inbox.png")


def save_marketplace(binary: Path) -> None:
    with launch(binary, 100, 14) as window:
        scenes.add_marketplace(window.socket.parent / "team")
        window.say("/marketplace add ~/team", until="Added the marketplace")
        window.press("Enter")
        window.wait_for("see what it would run")
        window.wait_until_still()
        window.save(HERE / "marketplace.png")


def race_frames(window: Window) -> Iterator[Image]:
    """The demo's race: its likely cost, the live table, the outcome, and a review of what the winner did better."""
    window.say("/race", until="3 at once")
    yield window.picture()
    window.press("Enter")
    window.wait_for("failed")
    yield window.picture()
    window.wait_for("review and keep")
    window.press("Enter")
    window.wait_for("The check passed")
    yield window.picture()
    window.press("Up")
    window.type("c")
    window.press("Down")
    window.type("c")
    window.wait_for("exec echo 0")
    window.type("c")
    window.say("0 could pass for a price", until="! 0 could pass")
    window.wait_until_still()
    yield window.picture()


def subagent_and_tree_frames(window: Window) -> Iterator[Image]:
    window.say("compare Hono, Fastify and Express", until="3 agents at work")
    yield window.picture()
    window.wait_for("? keys")
    window.finish("test rewind")
    window.say("/tree", until="by turn")
    window.press("Tab")
    window.type("kkkk")
    window.wait_for("A rewind to here would")
    window.type("J")
    window.wait_until_still()
    yield window.picture()


def animate(binary: Path) -> None:
    frames: list[Image] = []
    for scene in (race_frames, subagent_and_tree_frames):
        with launch(binary, 108, 28, flags=["--permission-mode", "auto"]) as window:
            frames.extend(scene(window))
    frames[0].save(HERE / "tour.gif", save_all=True, append_images=frames[1:], duration=2600, loop=0, optimize=True)


if __name__ == "__main__":
    main()
