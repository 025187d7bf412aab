"""Builds the program once, and makes this system's wheel, archive and SHA256SUMS in target/packages."""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import notices
import old_glibc
from toolbox import NAME, PACKAGES, PROGRAM, ROOT, WINDOWS, run, tool

SYSTEM = {"Linux": "linux", "Darwin": "macos", "Windows": "windows"}[platform.system()]
MACHINE = {"AMD64": "x86_64", "ARM64": "aarch64", "arm64": "aarch64"}.get(platform.machine(), platform.machine())
DOCUMENTS = ["LICENSE-APACHE", "LICENSE-MIT", "README.md", "README.zh-CN.md"]
# The names under which the shells look for them.
COMPLETIONS = {
    "bash": f"{NAME}.bash",
    "elvish": f"{NAME}.elv",
    "fish": f"{NAME}.fish",
    "powershell": f"_{NAME}.ps1",
    "zsh": f"_{NAME}",
}


def build_wheel(profile: str, rustc_options: list[str]) -> Path:
    command: list[str | Path] = [tool("maturin"), "build", "--profile", profile, "--out", PACKAGES]
    env = {}
    if SYSTEM == "linux":
        env = old_glibc.build_environment()
        command += ["--compatibility", old_glibc.WHEEL_TAG, "--auditwheel", "check"]
    elif WINDOWS:
        # Otherwise the program needs the Visual C++ runtime, which a new system lacks.
        env = {"RUSTFLAGS": f"{os.environ.get('RUSTFLAGS', '')} -C target-feature=+crt-static"}
    run(*command, "--", *rustc_options, env=env)
    [wheel] = PACKAGES.glob("*.whl")
    return wheel


def extract_program(wheel: Path, folder: Path) -> Path:
    """The archive takes its program from the wheel, so that both hold the same bytes."""
    program = folder / PROGRAM
    with zipfile.ZipFile(wheel) as contents:
        [member] = [name for name in contents.namelist() if name.endswith(f"/scripts/{PROGRAM}")]
        program.write_bytes(contents.read(member))
    program.chmod(0o755)
    return program


def add_documents(program: Path, home: Path) -> None:
    folder = program.parent
    for name in DOCUMENTS:
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "docs", folder / "docs")
    (folder / "screenshots").mkdir()
    for pattern in ("*.png", "*.gif"):
        for picture in (ROOT / "screenshots").glob(pattern):
            shutil.copy(picture, folder / "screenshots")

    # The builder's own settings and language must not show in what is printed.
    env = {"DEEPTHINK_HOME": str(home), "LC_ALL": "C", "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    printed = {f"completions/{name}": ["completions", shell] for shell, name in COMPLETIONS.items()}
    printed[f"man/{NAME}.1"] = ["man"]
    for name, arguments in printed.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(subprocess.check_output([program, *arguments], cwd=home, env=env))


def write_archive(folder: Path) -> None:
    if WINDOWS:
        shutil.make_archive(str(PACKAGES / folder.name), "zip", folder.parent, folder.name)
    else:
        with tarfile.open(PACKAGES / f"{folder.name}.tar.gz", "w:gz") as archive:
            archive.add(folder, folder.name, filter=without_owner)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Unpacked by root, the files would otherwise belong to whoever has the builder's user id."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_checksums() -> None:
    lines = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(PACKAGES.iterdir())]
    (PACKAGES / "SHA256SUMS").write_bytes("".join(lines).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="release", help="release, or a Cargo profile that inherits from it")
    parser.add_argument("rustc_options", nargs="*", help="after --, for the program's own crate only")
    args = parser.parse_args()
    if SYSTEM == "linux" and not shutil.which("readelf"):
        sys.exit("readelf, from binutils, is needed to check the program")

    shutil.rmtree(PACKAGES, ignore_errors=True)
    wheel = build_wheel(args.profile, args.rustc_options)
    licences = notices.collect()
    notices.add_to_wheel(wheel, licences)
    version = wheel.name.split("-")[1]
    with tempfile.TemporaryDirectory() as staging, tempfile.TemporaryDirectory() as home:
        folder = Path(staging, f"{NAME}-{version}-{SYSTEM}-{MACHINE}")
        folder.mkdir()
        program = extract_program(wheel, folder)
        if SYSTEM == "linux":
            old_glibc.verify(program)
        add_documents(program, Path(home))
        (folder / notices.FILE_NAME).write_bytes(licences.encode())
        write_archive(folder)
    write_checksums()
    for path in sorted(PACKAGES.iterdir()):
        print(f"{path.stat().st_size:>12,}  {path}")


if __name__ == "__main__":
    main()
