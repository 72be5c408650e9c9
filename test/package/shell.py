"""What the package tests share: the folders, running commands, and the C samples of the docs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("AFC_BUILD_DIR", ROOT / "build/release")).resolve()
CUDA_INCLUDE = os.environ.get("CUDA_INCLUDE_DIR")  # set by CTest if the build has the toolkit
COMPILERS = {"c": ["cc", "-std=c11"], "c++": ["c++", "-std=c++17"]}
STRICT = ["-Wall", "-Wextra", "-Werror"]
needs_mpi = pytest.mark.skipif(not (BUILD / "libafc_mpi.so").exists(), reason="built without MPI")


def run(*command, stdin=None, **environment):
    done = subprocess.run(
        command,
        input=stdin,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def compile_text(source, *flags, language="c"):
    command = [*COMPILERS[language], *STRICT, "-x", language, "-", "-x", "none", *flags]
    return run(*command, stdin=source)


def c_samples(page):
    """The first line's number and the text of each C block of a Markdown file."""
    text = page.read_text()
    blocks = re.finditer(r"^ *```c\n(.*?)^ *```$", text, re.S | re.M)
    return [(text.count("\n", 0, block.start(1)) + 1, block[1]) for block in blocks]
