"""Blueprints on disk. One file holds the latest variants of a function for one signature."""

from __future__ import annotations

import functools
import importlib.util
import os
import pickle
import sys
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from pyhook.compiler import load_artefact, store_artefact

from ._abi import runtime
from ._blueprint import Blueprint

_MAX_VARIANTS = 8


def load(signature: str) -> list[Blueprint]:
    payload = load_artefact(_environment() + signature)
    # The cache has checked the file's owner and checksum, and it holds machine code anyway.
    return pickle.loads(payload) if payload else []


def save(signature: str, blueprints: list[Blueprint]) -> None:
    store_artefact(_environment() + signature, pickle.dumps(blueprints[-_MAX_VARIANTS:]))


@functools.cache
def _environment() -> str:
    """All but the user's program that machine code depends on. Numba is not imported for it."""
    numba = importlib.util.find_spec("numba")
    files = [*sorted(Path(__file__).parent.rglob("*.py")), Path(runtime.__file__)]
    if numba is not None and numba.origin is not None:
        files += Path(numba.origin).parent.glob("_version.py")
    stamps = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    versions = (sys.version, np.__version__, llvmlite.__version__)
    processor = (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    return ascii(("numba", versions, processor, settings, stamps))
