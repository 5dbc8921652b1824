"""Lets a program name its phases, tag its allocations and read its memory usage under tvmem.

When the program runs without tvmem, these functions do nothing. They can be called before TVM is
imported, and never import it.
"""

from __future__ import annotations

import ctypes
from contextlib import ContextDecorator
from typing import NamedTuple

__all__ = ["Usage", "phase", "tag", "usage"]


class Usage(NamedTuple):
    """Memory usage in bytes. Each peak is the highest value so far, across all phases.

    `live_bytes` is TVM's CPU memory in use, and `peak_bytes` is its peak. `held_bytes` adds the
    idle memory that is kept for reuse. `rss_bytes` is the process's resident set size.
    """

    live_bytes: int
    peak_bytes: int
    held_bytes: int
    rss_bytes: int
    peak_rss_bytes: int


class _Interface(ctypes.Structure):
    """Mirrors struct tvmem_interface in tvmem.h. The calls are brief, so they keep the GIL."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("phase", ctypes.PYFUNCTYPE(None, ctypes.c_char_p)),
        ("tag_push", ctypes.PYFUNCTYPE(None, ctypes.c_char_p)),
        ("tag_pop", ctypes.PYFUNCTYPE(None)),
        ("usage", ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)),
    )


def _find_library() -> _Interface | None:
    try:
        return _Interface.in_dll(ctypes.pythonapi, "TVMemInterface")
    except ValueError:
        return None


_library = _find_library()


def _check(name: str) -> None:
    """Rejects a bad name even without tvmem, so that the program behaves the same either way."""
    if not isinstance(name, str):
        raise TypeError(f"the name must be a str, not {type(name).__name__}")
    if not name:
        raise ValueError("the name must not be empty")


def _encode(name: str) -> bytes:
    return name.replace("\0", "\\x00").encode("utf-8", "backslashreplace")


def phase(name: str) -> None:
    """Begins a phase for the whole process. Using a name again continues that phase."""
    _check(name)
    if _library is not None:
        _library.phase(_encode(name))


class tag(ContextDecorator):
    """Tags what this thread allocates in a `with` block or a decorated function.

    That includes what its kernels allocate on TVM's thread pool. Tags nest: "cache" inside "model"
    shows as "model/cache".
    """

    def __init__(self, name: str) -> None:
        _check(name)
        self._name = name

    def __enter__(self) -> None:
        if _library is not None:
            _library.tag_push(_encode(self._name))

    def __exit__(self, *exception: object) -> None:
        if _library is not None:
            _library.tag_pop()


def usage() -> Usage | None:
    """Returns the process's current memory usage, or None when it runs without tvmem."""
    if _library is None:
        return None
    figures = (ctypes.c_uint64 * len(Usage._fields))()
    _library.usage(figures, ctypes.sizeof(figures))
    return Usage(*figures)
