"""Compiled kernels, kept in memory and on disk."""

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from dualarray._version import __version__

#: How many kernels were "compiled" and how many were "loaded" from disk, in this process.
counts: Counter[str] = Counter()

#: Loaded kernels that each back end keeps.
KERNELS_IN_MEMORY = 2048

_DIGEST_BYTES = hashlib.sha256().digest_size
_FOLDERS = 256
_FILES_PER_FOLDER = 32


def directory() -> Path | None:
    """The folder of the disk cache. An empty ``DUALARRAY_CACHE_DIR`` turns the cache off."""
    chosen = os.environ.get("DUALARRAY_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    import platformdirs

    return platformdirs.user_cache_path("dualarray")


def compiled(source: str, toolchain: str, build: Callable[[str], bytes]) -> bytes:
    """Machine code for `source`, from disk if it is there and intact, or else from `build`.

    `toolchain` names all else that the code depends on: the compiler, its options and the processor.
    """
    key = hashlib.sha256(f"{__version__}\0{toolchain}\0{source}".encode()).digest()
    root = _private_root()
    path = root / f"{key[0] % _FOLDERS:02x}" / key.hex() if root else None
    code = _read(path, key) if path else None
    if code is not None:
        counts["loaded"] += 1
        return code
    code = build(source)
    counts["compiled"] += 1
    if path:
        with contextlib.suppress(OSError):
            _write(path, _seal(key, code) + code)
    return code


def _private_root() -> Path | None:
    """The folder of kernels, or None if another user could fill it: the cache holds code that will run."""
    parent = directory()
    if parent is None:
        return None
    root = parent / "kernels"
    try:
        for folder in (parent, root):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return root if _is_private(root.stat()) else None
    except OSError:
        return None


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _seal(key: bytes, code: bytes) -> bytes:
    return hashlib.sha256(key + code).digest()


def _read(path: Path, key: bytes) -> bytes | None:
    try:
        with path.open("rb") as file:  # checked too, for the folder may have been swapped since it was
            stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    if stored[:_DIGEST_BYTES] != _seal(key, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # so that what is in use is the last to go
    return code


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_suffix("." + os.urandom(8).hex())
    try:
        draft.touch(mode=0o600, exist_ok=False)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    oldest_first = sorted(path.parent.iterdir(), key=os.path.getmtime)
    for stale in oldest_first[:-_FILES_PER_FOLDER]:
        stale.unlink()
