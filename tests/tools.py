"""Tests that need an extra skip without it, unless EXACTCM_REQUIRE_TOOLS=1 says that it must be there."""

import importlib
import os

import pytest


def extra(module):
    if os.environ.get("EXACTCM_REQUIRE_TOOLS") == "1":
        return importlib.import_module(module)
    return pytest.importorskip(module, reason=f"{module} is not installed")
