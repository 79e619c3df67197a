"""A test that lacks a program or an extra is skipped, unless EXACTCM_REQUIRE_TOOLS=1."""

import importlib
import os

import pytest


def missing(what):
    if os.environ.get("EXACTCM_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{what} is missing, and EXACTCM_REQUIRE_TOOLS=1", pytrace=False)
    pytest.skip(f"{what} is missing")


def extra(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the package {name}")
