"""Runs an example of $AFC_BUILD_DIR, as a user would."""

import os
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(os.environ.get("AFC_BUILD_DIR", "build/release")).resolve() / "examples"


def run(name, *arguments, launcher=(), status=0, errors=False):
    command = [*launcher, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode == 77 and not os.environ.get("AFC_DEVICE", "").startswith("cuda"):
        pytest.skip(done.stderr)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status or errors else done.stdout
