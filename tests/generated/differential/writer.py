"""What both generators share: indented text, a weighted choice of steps, and sizes."""

import contextlib
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Place:
    """What holds where a step will run. It decides which steps are safe on stock TVM."""

    depth: int = 0
    alone: bool = True  # nothing else runs: it may fork, and set limits
    main_thread: bool = True
    may_launch: bool = True  # not in a parallel task, nor on a thread whose pool a fork has lost
    has_descriptors: bool = True
    in_greenlet: bool = False
    in_timer: bool = False
    in_handler: bool = False

    def inside(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)

    def on_thread(self, alone=False, may_launch=True):
        return self.inside(
            alone=self.alone and alone, main_thread=False, may_launch=may_launch, in_greenlet=False
        )


class Writer:
    """A subclass gives `plain_steps` and `nesting_steps`: lists of (weight, is safe, write)."""

    DEEPEST = 4

    def __init__(self, random, steps):
        self.random = random
        self.steps_left = steps
        self.lines = []
        self.indent = 0
        self.has_launched = False

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    @contextlib.contextmanager
    def indented(self, head):
        self.line(head)
        self.indent += 1
        yield
        self.indent -= 1

    def step(self, place):
        self.steps_left -= 1
        nests = self.steps_left > 0 and place.depth < self.DEEPEST and self.chance(0.45)
        table = self.nesting_steps(place) if nests else self.plain_steps(place)
        weights = [weight if safe else 0 for weight, safe, _ in table]
        self.random.choices(table, weights)[0][2]()

    def block(self, place):
        for _ in range(self.between(1, 3)):
            self.step(place)

    def all_steps(self):
        while self.steps_left > 0:
            self.step(Place())

    def text(self):
        return "\n".join(self.lines) + "\n"

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, least, most):
        return self.random.randint(least, most)

    def size(self, most_bits):
        """Even in its logarithm, and often beside a power of two, where size classes change."""
        power = 1 << self.between(1, most_bits)
        return self.pick(power - 1, power, power + 1, *[self.between(power // 2, power)] * 3)
