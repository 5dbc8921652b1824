"""Runs the tool with its standard output on a terminal."""

import fcntl
import os
import pty
import struct
import termios

from support import TVMEM, start


def on_terminal(*arguments, columns, env=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    output = b""
    with start(TVMEM, *arguments, stdout=theirs, env={"TERM": "xterm"} | (env or {})):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:  # how a terminal says that its last writer has gone
            os.close(ours)
    return output.decode()
