"""Builds for older Linux distributions, with this machine's compiler and an old glibc's headers and libraries."""

from __future__ import annotations

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

from toolbox import TOOLS, run

# That of Debian 10 and RHEL 8.
VERSION = "2.28"
WHEEL_TAG = "manylinux_" + VERSION.replace(".", "_")


def build_environment() -> dict[str, str]:
    """The variables that point the dependencies' C code and build.rs at the old glibc."""
    sysroot = _fetch_sysroot()
    flags = shlex.join([f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64"])
    return {
        "DEEPTHINK_SYSROOT": str(sysroot),
        "CFLAGS": f"{flags} {os.environ.get('CFLAGS', '')}".strip(),
        "CC_SHELL_ESCAPED_FLAGS": "1",
    }


def verify(program: Path) -> None:
    """Ends the script unless the program starts on the old glibc and has its functions in order."""
    command = ["readelf", "--wide", "--version-info", "--dynamic", "--section-headers", str(program)]
    headers = subprocess.check_output(command, env=os.environ | {"LC_ALL": "C"}, text=True)
    newest = max(re.findall(r"GLIBC_(\d+(?:\.\d+)+)", headers), key=_numbers)
    if _numbers(newest) > _numbers(VERSION):
        sys.exit(f"the program needs glibc {newest}, and should need only {VERSION}")
    if ".relr.dyn" in headers:
        sys.exit("the program has packed relocations, which need glibc 2.36")
    if ".text.hot" not in headers:
        sys.exit("the functions are not in order, which doubles the idle memory: use the default linker")
    print(f"The program needs glibc {newest}, and its functions are in order.")


def _fetch_sysroot() -> Path:
    machine = platform.machine()
    prefix = TOOLS / f"glibc-{VERSION}"
    sysroot = prefix / f"{machine}-conda-linux-gnu" / "sysroot"
    if not sysroot.exists():
        package = f"sysroot_linux-{'64' if machine == 'x86_64' else machine}={VERSION}"
        run("micromamba", "create", "-qy", "--prefix", prefix, "--override-channels", "-c", "conda-forge", package)
    return sysroot


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
