"""Imports TVM once, and forks for each program, which then runs and shuts down as `__main__`.

Usage: server.py REPLIES. Each line of input is a program's path. The descriptor REPLIES gets a line
with the child's pid, and later one with its status.
"""

import gc
import os
import sys
from pathlib import Path

import steps  # noqa: F401


def serve(replies):
    """Returns only in a child."""
    gc.freeze()  # or each child's shutdown would copy the whole heap
    for line in sys.stdin:
        child = os.fork()
        if not child:
            os.setsid()
            os.close(replies)
            return Path(line.rstrip("\n"))
        os.write(replies, b"%d\n" % child)
        os.write(replies, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


program = serve(int(sys.argv[1]))
exec(compile(program.read_text(), program, "exec"))
