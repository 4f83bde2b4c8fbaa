"""What a test needs may be missing on a developer's machine, and never in CI."""

import os

import pytest


def missing(reason):
    (pytest.fail if os.getenv("CI") else pytest.skip)(reason)
