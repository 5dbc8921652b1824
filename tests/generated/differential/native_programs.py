"""Writes scripts for interpreter.cc, which explains each step."""

import signal

from .writer import Writer

ABRUPT_ENDINGS = [
    ("quit 4", 4),
    ("quit_on_raw_stack 5", 5),
    (f"die {signal.SIGTERM:d}", -signal.SIGTERM),
    (f"die {signal.SIGKILL:d}", -signal.SIGKILL),
]
ORDERLY_ENDINGS = [*[("", 0)] * 4, ("exit 3", 3), *[("exit_in_handler 6", 6)] * 2]


class NativeWriter(Writer):
    def __init__(self, random):
        super().__init__(random, steps=random.randint(4, 40))

    def program(self):
        """Returns the text, and the status that it ends with."""
        self.all_steps()
        self.line("finish")
        ending, status = self.pick(*ORDERLY_ENDINGS, *ABRUPT_ENDINGS)
        self.line(ending)
        return self.text(), status

    def plain_steps(self, place):
        line, size, pick, between = self.line, self.size, self.pick, self.between
        return [
            (12, True, lambda: line(f"tensor {size(24) - 1}")),
            (6, True, lambda: line(f"storage {size(22)}")),
            (8, True, lambda: line(f"drop {between(0, 9)}")),
            (6, True, lambda: line(f"workspace {size(23)}")),
            (3, True, lambda: line(f"unordered_workspace {size(18)}")),
            (3, True, lambda: line(f"burst {between(2, 200)} {size(15)}")),
            (3, True, lambda: line(f"burst {between(2, 6)} {between(4, 64) << 20}")),
            (2, True, lambda: line(f"impossible {1 << between(47, 57)}")),
            (1, True, lambda: line(f"small_thread {pick(16384, 32768)} {size(20)}")),
            (1, True, lambda: line(f"small_context {pick(8192, 16384)} {size(20)}")),
            (2, True, lambda: line(f"cancel {size(22)}")),
            (1, place.alone, lambda: line("clear_pools")),
            (2, place.alone, lambda: line("await_signal")),
            (1, place.alone, lambda: line(f"reuse_room {pick(0, 1)} {between(150, 400) << 20}")),
            (2, True, lambda: line(f"sleep {pick(1, 20)}")),
            (0.3, place.depth == 0, lambda: line("sleep 1500")),
        ]

    def nesting_steps(self, place):
        nest, inside = self.nest, place.inside()
        return [
            (6, True, lambda: nest(f"workspace {self.size(22)}", inside)),
            (3, True, lambda: nest(f"plugin {self.pick(0, 1)}", inside)),
            (3, True, lambda: nest("context", inside)),
            (2, True, lambda: nest("throw", inside)),
            (2, not place.in_handler, lambda: nest("handler", place.inside(in_handler=True))),
            (3, True, lambda: nest("threads 1", place.on_thread(alone=True))),
            (4, True, lambda: nest(f"threads {self.between(2, 4)}", place.on_thread())),
            (4, place.may_launch, lambda: self.tasks(place)),
            (5, place.alone, lambda: self.fork(place)),
            (2, place.alone, lambda: nest(f"limit {self.pick(0, 1)} {4 << 30}", inside)),
        ]

    def nest(self, head, place):
        with self.indented(head):
            self.block(place)

    def tasks(self, place):
        self.has_launched = True
        self.nest("tasks", place.on_thread(may_launch=False))

    def fork(self, place):
        """A child that has lost a pool can neither launch on it nor run its destructor."""
        with self.indented("fork"):
            self.block(place.inside(may_launch=False))
            orderly = not self.has_launched and self.chance(0.5)
            self.line("check")
            self.line("exit 7" if orderly else self.pick(*ABRUPT_ENDINGS)[0])
