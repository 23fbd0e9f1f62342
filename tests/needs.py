"""Programs that some tests need."""

import os
import shutil

import pytest


def need(program):
    """The program's path. Without it the test is skipped, except in CI, where every test must run."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path
