"""Finds a module's machine code on disk or has LLVM make it, and loads it.

A module's text is all of the program that its machine code depends on, so the text is the key.
"""

from __future__ import annotations

import functools
import importlib.util
import itertools
import os

from pyhook.compiler import load_artefact, store_artefact

from .. import _runtime

_PROCESSOR_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")
_LONG_TEXT = 100_000  # characters, for which LLVM takes a few megabytes
_MANY_LINES = 400


@functools.cache
def _environment() -> str:
    """LLVM, the C library and the processor, all known without importing LLVM."""
    found = importlib.util.find_spec("llvmlite")
    assert found is not None and found.origin is not None
    with open(os.path.join(os.path.dirname(found.origin), "_version.py")) as file:
        version = file.read()
    try:
        with open("/proc/cpuinfo") as file:
            lines = itertools.takewhile(str.strip, file)
            processor = [line for line in lines if line.startswith(_PROCESSOR_FIELDS)]
    except OSError:
        processor = []
    if not processor:
        from . import llvm

        processor = list(llvm.processor())
    is_glibc = "CS_GNU_LIBC_VERSION" in os.confstr_names
    return ascii(("native", version, processor, is_glibc and os.confstr("CS_GNU_LIBC_VERSION")))


def release_memory(lines: int) -> None:
    """After a compile. To map LLVM's pages again takes 5 ms, which is much beside a small one."""
    if lines > _MANY_LINES:
        _runtime.trim_heap()
        _runtime.unmap_llvm()


class MachineCode:
    """It is unmapped when it is dropped."""

    def __init__(self, text: str, level: int, may_be_quick: bool = False) -> None:
        """With `may_be_quick`, level 0 will do unless the disk has the other."""
        for self.level in dict.fromkeys([level, level * (not may_be_quick)]):
            key = f"{_environment()}{self.level}{text}"
            if (code := load_artefact(key)) is not None:
                break
        self.is_from_disk = code is not None
        if code is None:
            from . import llvm

            code = llvm.assemble(text, self.level)
            store_artefact(key, code)
            if len(text) > _LONG_TEXT:
                _runtime.trim_heap()  # Otherwise the process keeps all that LLVM has just freed.
        loaded = _runtime.load(code)
        if loaded is None:
            from . import llvm

            loaded = llvm.load(code)
        self._owner, self.address = loaded
