"""Writes Python programs out of the steps in memory_steps.py. Their peak RSS is compared."""

import itertools

from .model_sizes import BOUND, FIXED_LENGTHS
from .writer import Writer

MOST_WRITTEN = 150_000_000  # values in one program, which bounds its time and its memory
WAYS_TO_LOAD = ["streamed", "from bytes", "all at once", "one by one", "one by one"]
NETWORK_WRITES = 22  # times its input


class MemoryWriter(Writer):
    DEEPEST = 0

    def __init__(self, random):
        super().__init__(random, steps=random.randint(4, 16))
        self.numbers = itertools.count(1)
        self.kept = []
        self.loaded = []
        self.written = 0

    def program(self):
        """Returns the text, and the status that it ends with."""
        self.line("from memory_steps import Program")
        self.line("p = Program()")
        self.all_steps()
        self.line("p.finish()")
        return self.text(), 0

    def plain_steps(self, _place):
        pick, between = self.pick, self.between
        return [
            (4, True, lambda: self.block_of("tensor", pick(1.0, 1.0, 1.0, 0.1, 0.0))),
            (3, True, lambda: self.block_of("array")),
            (2, True, self.many),
            (3, True, lambda: self.rounds_of("compute", writes=4)),
            (3, True, lambda: self.rounds_of("round_trip", writes=4)),
            (5, True, self.load),
            (1, self.loaded, lambda: self.call(0, "export", self.loaded.pop())),
            (3, True, self.serve_fixed),
            (3, True, lambda: self.serve("varying", self.lengths(21))),
            (2, True, lambda: self.serve("bounded", [min(n, BOUND) for n in self.lengths(22)])),
            (2, True, lambda: self.workspace([self.length(24) for _ in range(between(1, 4))])),
            (0.5, True, lambda: self.call(0, "clear_pools")),
            (9, self.kept, self.drop),
        ]

    def call(self, writes, step, *arguments):
        """Leaves out a step that would write too much, and returns whether it has written it."""
        if self.written + writes > MOST_WRITTEN:
            return False
        self.written += writes
        if self.chance(0.1):
            step, arguments = "in_thread", (step, *arguments)
        self.line(f"p.{step}({', '.join(map(repr, arguments))})")
        return True

    def keep(self, writes, step, *arguments):
        name = f"{step} {next(self.numbers)}"
        if self.call(writes, step, name, *arguments):
            self.kept.append(name)
            self.loaded += [name] if step == "load" else []

    def drop(self):
        name = self.kept.pop(self.random.randrange(len(self.kept)))
        self.loaded = [other for other in self.loaded if other != name]
        self.call(0, "drop", name)

    def length(self, most_bits):
        """Half of the time it is one of the larger ones, which are what moves a peak."""
        if self.chance(0.5):
            return self.size(most_bits)
        return self.between(1 << (most_bits - 4), 1 << self.between(most_bits - 3, most_bits))

    def lengths(self, most_bits):
        longest = self.length(most_bits)
        lengths = [self.between(1, longest) for _ in range(self.between(2, 12))]
        return sorted(lengths) if self.chance(0.3) else lengths

    def block_of(self, step, *arguments):
        length = self.length(26)
        self.keep(length, step, length, *arguments)

    def rounds_of(self, step, writes):
        length, rounds = self.length(23), self.between(1, 4)
        self.call(length * rounds * writes, step, length, rounds)

    def many(self):
        length = self.size(16)
        count = min(self.between(100, 10_000), 20_000_000 // length)
        self.keep(count * length, "many", count, length, self.pick(1, 2, 16, count))

    def load(self):
        layer = [self.length(20) for _ in range(self.between(2, 8))]
        lengths = layer * self.between(2, 24)
        self.keep(3 * sum(lengths), "load", lengths, self.pick(*WAYS_TO_LOAD))

    def serve_fixed(self):
        length = self.pick(*FIXED_LENGTHS)
        self.serve(f"fixed_{length}", [length] * self.between(2, 6))

    def serve(self, function, lengths):
        pool = self.pick("pooled", "pooled", "pooled", "naive")
        writes = NETWORK_WRITES * sum(lengths) // 2  # about half of it is to pages that it has
        self.keep(writes, "serve", function, pool, lengths, self.pick(1, 1, 2, 8))

    def workspace(self, lengths):
        self.call(sum(lengths), "workspace", lengths)
