"""Phases, tags and usage, for a program that may run under tvmem.

Without tvmem's library these do nothing. They work before TVM is imported, and never import it.
"""

from __future__ import annotations

import ctypes
from contextlib import ContextDecorator
from typing import NamedTuple

__all__ = ["Usage", "phase", "tag", "usage"]


class Usage(NamedTuple):
    """In bytes. The first three are TVM's on the CPU, and the peaks are of the whole run so far."""

    live_bytes: int
    peak_bytes: int
    held_bytes: int
    rss_bytes: int
    peak_rss_bytes: int


class _Interface(ctypes.Structure):
    """As in tvmem.h. The calls are brief, so they keep the GIL."""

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
    """A bad name fails with and without the library, so that the program behaves the same."""
    if not isinstance(name, str):
        raise TypeError(f"the name must be a str, not {type(name).__name__}")
    if not name:
        raise ValueError("the name must not be empty")


def _encode(name: str) -> bytes:
    return name.replace("\0", "\\x00").encode("utf-8", "backslashreplace")


def phase(name: str) -> None:
    """Begins a phase of the whole process. A name that was used before continues that phase."""
    _check(name)
    if _library is not None:
        _library.phase(_encode(name))


class tag(ContextDecorator):
    """Tags what this thread allocates in a `with` block or a decorated function.

    It reaches TVM's pool threads. Within "model", the tag "cache" shows as "model/cache".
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
    """The process's memory now, or None without tvmem's library."""
    if _library is None:
        return None
    figures = (ctypes.c_uint64 * len(Usage._fields))()
    _library.usage(figures, ctypes.sizeof(figures))
    return Usage(*figures)
