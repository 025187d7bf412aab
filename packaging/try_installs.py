"""Installs the program outside the checkout in each of the ways named, and has it do the main job."""

from __future__ import annotations

import argparse
import hashlib
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import main_job
from toolbox import NAME, PACKAGES, PROGRAM, ROOT, WINDOWS, run, tool

# The most that crates.io accepts.
MAX_CRATE_BYTES = 10 * 1024 * 1024


def built_package(pattern: str) -> Path:
    """A file that build.py made, once it has matched its checksum."""
    path = next(PACKAGES.glob(pattern), None)
    checksums = PACKAGES / "SHA256SUMS"
    if path is None or not checksums.exists():
        sys.exit(f"{PACKAGES} has no finished {pattern}: run packaging/build.py first")
    if f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}" not in checksums.read_text().splitlines():
        sys.exit(f"{path} does not match SHA256SUMS")
    return path


def unpack(archive: Path, folder: Path, format: str | None = None) -> Path:
    """Returns the one folder that the archive holds."""
    shutil.unpack_archive(archive, folder / "unpacked", format)
    [top] = (folder / "unpacked").iterdir()
    return top


def from_wheel(folder: Path, _: list[str]) -> Path:
    wheel = built_package("*.whl")
    env = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    run(
        tool("uv"), "tool", "install", "--offline", "--no-cache", "--python", sys.executable, wheel, cwd=folder, env=env
    )
    return folder / "bin" / PROGRAM


def from_archive(folder: Path, _: list[str]) -> Path:
    return unpack(built_package("*.zip" if WINDOWS else "*.tar.gz"), folder) / PROGRAM


def from_crate(folder: Path, cargo_options: list[str]) -> Path:
    run("cargo", "package", "--locked", "--no-verify", "--target-dir", folder)
    [crate] = (folder / "package").glob("*.crate")
    if crate.stat().st_size > MAX_CRATE_BYTES:
        sys.exit(f"the crate has {crate.stat().st_size:,} bytes, and may have {MAX_CRATE_BYTES:,}")
    source = unpack(crate, folder, "gztar")
    # A crate's files are dated 2006, so in a shared target folder Cargo would take the checkout's build for theirs.
    for path in source.rglob("*"):
        if path.is_file():
            path.touch()
    return cargo_install(folder, "--path", str(source), *cargo_options)


def from_git(folder: Path, cargo_options: list[str]) -> Path:
    return cargo_install(folder, "--git", ROOT.as_uri(), NAME, *cargo_options)


def cargo_install(folder: Path, *options: str) -> Path:
    run("cargo", "install", "--locked", "--root", folder, *options, cwd=folder)
    return folder / "bin" / PROGRAM


WAYS: dict[str, Callable[[Path, list[str]], Path]] = {
    "wheel": from_wheel,
    "archive": from_archive,
    "crate": from_crate,
    "git": from_git,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="+", choices=WAYS, help="crate and git compile what is committed")
    parser.add_argument(
        "--cargo",
        type=shlex.split,
        default=[],
        metavar="OPTIONS",
        help='for cargo install, with absolute paths, as in --cargo="--debug --target-dir $PWD/target"',
    )
    args = parser.parse_args()
    for way in args.ways:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            program = WAYS[way](Path(folder), args.cargo)
            print(f"{way}: ", end="", flush=True)
            main_job.check(program)


if __name__ == "__main__":
    main()
