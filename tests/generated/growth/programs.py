"""Turns a seed into a service. Odd seeds leak, by one habit, and even ones do not."""

import random
from dataclasses import dataclass

from .habits import HEALTHY, LEAKING, few_large_answers, plain


@dataclass
class Program:
    seed: int
    habits: list  # a leaking one comes last
    requests: int
    threads: int
    models: int
    ending: str

    @property
    def leak(self):
        return self.habits[-1] if self.seed % 2 else None

    def __str__(self):
        habits = " ".join(habit.__name__ for habit in self.habits)
        return (
            f"seed {self.seed}: {habits}; {self.requests} requests, {self.threads} threads, "
            f"{self.models} models, {self.ending}"
        )


def generate(seed):
    source = random.Random(seed)
    habits = source.sample(HEALTHY, source.randint(1, 3))
    if seed % 2:
        habits[-1] = source.choice(LEAKING)
    requests = int(40 * 50 ** source.random())
    if habits[-1] is few_large_answers:
        habits, requests = [plain] * (len(habits) - 1) + habits[-1:], source.randint(2, 6)
    return Program(
        seed,
        habits,
        requests,
        threads=source.choice([1, 1, 2, 3]),
        models=source.randint(1, 2),
        ending=source.choice(["returns", "keeps", "killed"]),
    )
