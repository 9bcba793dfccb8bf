"""The per-user store in which back ends keep compiled code between processes.

It is only ever a shortcut: whatever goes wrong, `load` finds nothing and `store` does nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import struct
import time
from pathlib import Path

MAX_BYTES = 512 * 2**20

_MAGIC = b"pyhook\r\n"
_FORMAT_VERSION = 1
_HEADER = struct.Struct("<8sI32s")  # magic, format version, SHA-256 of the key and the payload
_SUFFIX = ".pyhook-cache"
_UNFINISHED_SUFFIX = ".pyhook-partial"
_ABANDONED_AFTER_SECONDS = 3600

_logger = logging.getLogger("pyhook")
_reported: set[Path] = set()


def folder() -> Path | None:
    """Where the files are kept, or None if the cache is turned off."""
    setting = os.environ.get("PYHOOK_CACHE_DIR")
    if setting:
        return None if setting.lower() == "off" else Path(os.path.expanduser(setting))
    # XDG's specification says to ignore a relative path. `~` stays as it is if there is no home.
    bases = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")
    return next((Path(base, "pyhook") for base in bases if os.path.isabs(base)), None)


def load(key: str | bytes) -> bytes | None:
    """The payload last stored under `key`, or None if there is none or it is damaged."""
    directory = folder()
    if directory is None:
        return None
    path = _path(directory, key)
    try:
        with path.open("rb") as file:
            # The payload is code that will run, so another user's file is never trusted.
            if os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            header, payload = file.read(_HEADER.size), file.read()
    except OSError:
        return None
    if header != _header(path, payload):
        _logger.info("ignored the damaged or outdated cache file %s", path)
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return payload


def store(key: str | bytes, payload: bytes) -> None:
    """Keep `payload` under `key`, which must hold everything that the payload depends on."""
    directory = folder()
    if directory is None or _HEADER.size + len(payload) > MAX_BYTES:
        return
    path = _path(directory, key)
    unfinished = directory / f"{os.urandom(16).hex()}{_UNFINISHED_SUFFIX}"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_header(path, payload))
            file.write(payload)
        unfinished.replace(path)
        _evict(directory)
    except OSError as error:
        if directory not in _reported:
            _reported.add(directory)
            _logger.warning(
                "cannot keep compiled code in %s (%s); set PYHOOK_CACHE_DIR to a folder or 'off'",
                directory,
                error.strerror,
            )
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()


def _path(directory: Path, key: str | bytes) -> Path:
    data = key.encode(errors="surrogatepass") if isinstance(key, str) else key
    return directory / f"{hashlib.sha256(data).hexdigest()}{_SUFFIX}"


def _header(path: Path, payload: bytes) -> bytes:
    checksum = hashlib.sha256(path.name.encode())
    checksum.update(payload)
    return _HEADER.pack(_MAGIC, _FORMAT_VERSION, checksum.digest())


def _evict(directory: Path) -> None:
    """Delete the least recently used files past the limit, and what killed writers left."""
    files = []
    for path in directory.iterdir():
        with contextlib.suppress(OSError):  # other processes evict too
            status = path.stat()
            if path.suffix == _SUFFIX:
                files.append((status.st_mtime_ns, status.st_size, path))
            elif (
                path.suffix == _UNFINISHED_SUFFIX
                and time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
            ):
                path.unlink()
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
