"""The licences of the crates in the program, which have to go with every copy of it."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import subprocess
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

from toolbox import NAME, ROOT

FILE_NAME = "THIRD-PARTY-LICENSES.txt"
LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)[^.]*(\.\d|\.md|\.txt)?", re.IGNORECASE)


def collect() -> str:
    """Each distinct text once, below the crates that have it. A crate without such a file has its licence named."""
    tree = _cargo("tree", "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    crates_by_text: dict[str, set[str]] = defaultdict(set)
    for package in json.loads(_cargo("metadata", "--format-version", "1"))["packages"]:
        crate = f"{package['name']} v{package['version']}"
        if crate not in linked or package["name"] == NAME:
            continue
        # The C libraries that some crates bundle have their licences in subfolders.
        paths = Path(package["manifest_path"]).parent.rglob("*")
        files = [path for path in paths if LICENCE_FILE.fullmatch(path.name) and path.is_file()]
        texts = [path.read_text(encoding="utf-8", errors="replace").strip() for path in files]
        for text in texts or [f"Licensed under {package['license']}."]:
            crates_by_text[text].add(crate)
    sections = sorted(f"{', '.join(sorted(crates))}\n\n{text}\n" for text, crates in crates_by_text.items())
    return f"\n{'=' * 80}\n".join(sections)


def add_to_wheel(wheel: Path, notices: str) -> None:
    """Puts them beside our own licences, and lists them in the wheel's RECORD."""
    content = notices.encode()
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    with tempfile.TemporaryDirectory(dir=wheel.parent) as folder:
        rewritten = Path(folder, wheel.name)
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(rewritten, "w", zipfile.ZIP_DEFLATED) as new:
            for member in old.infolist():
                data = old.read(member)
                if member.filename.endswith(".dist-info/RECORD"):
                    name = f"{member.filename.removesuffix('RECORD')}licenses/{FILE_NAME}"
                    new.writestr(name, content)
                    data = f"{name},sha256={digest},{len(content)}\n".encode() + data
                new.writestr(member, data)
        rewritten.replace(wheel)


def _cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, encoding="utf-8")
