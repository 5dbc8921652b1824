"""What a service may do with its memory on each request.

A habit takes a random source, a model and the number of requests, and is a generator that serves
one request at each step. The healthy ones reach their steady state within the run, since no finite
run can tell a first fill from a leak.
"""

import collections
import gc
import itertools
import mmap

import numpy as np

KIB = 1 << 10
MIB = 1 << 20


def forever():
    return itertools.count()


def plain(random, model, requests):
    while True:
        model.answer(random.randrange(1, 64) * KIB)
        yield


def window(random, model, requests):
    recent = collections.deque(maxlen=random.randint(2, requests // 2))
    while True:
        recent.append(model.answer(32 * KIB))
        yield


def window_after_warm_up(random, model, requests):
    """Other code takes the window over once it is full."""
    recent = collections.deque(maxlen=random.randint(2, requests // 3))
    for _ in range(int(random.uniform(0.7, 0.95) * requests)):
        recent.append(model.answer(32 * KIB))
        yield
    while True:
        recent.append(model.answer(32 * KIB))
        yield


def bursts(random, model, requests):
    while True:
        size = random.randint(5, 60) if random.random() < 0.05 else 1
        batch = [model.answer(32 * KIB) for _ in range(size)]
        del batch
        yield


def evicting_cache(random, model, requests):
    capacity = random.randint(4, max(5, requests // 4))
    keys = int(capacity * random.uniform(1.2, 5))
    cache = {}
    while True:
        key = random.randrange(keys)
        cache[key] = cache.pop(key, None) or model.answer(32 * KIB)
        if len(cache) > capacity:
            del cache[next(iter(cache))]
        model.answer(KIB)
        yield


def memo(random, model, requests):
    """There are few keys, so it never has to evict."""
    keys = random.randint(4, max(5, requests // 8))
    known = {}
    while True:
        key = random.randrange(keys)
        if key not in known:
            known[key] = model.answer(32 * KIB)
        model.answer(KIB)
        yield


def conversations(random, model, requests):
    while True:
        turns = []
        for _ in range(random.randint(3, requests // 3)):
            turns.append(model.answer(32 * KIB))
            yield


def lazy_weights(random, model, requests):
    layers = random.randint(4, requests // 3)
    weights = {}
    for request in forever():
        layer = request % layers
        if layer not in weights:
            weights[layer] = model.tensor(64 * KIB)
        model.read(weights[layer])
        yield


def experts(random, model, requests):
    """Some are wanted far more often than others."""
    count = random.randint(8, 64)
    loaded = {}
    while True:
        (expert,) = random.choices(range(count), [1 / (1 + rank) for rank in range(count)])
        if expert not in loaded:
            loaded[expert] = model.tensor(64 * KIB)
        model.read(loaded[expert])
        yield


def late_collection(random, model, requests):
    gc.disable()
    period = random.randint(5, requests // 2)
    for request in forever():
        cycle = [model.answer(32 * KIB)]
        cycle.append(cycle)
        del cycle
        if request % period == period - 1:
            gc.collect(1)
        yield


def warm_up(random, model, requests):
    prepared = [model.answer(32 * KIB) for _ in range(random.randint(2, requests // 10))]
    while prepared:
        model.answer(KIB)
        yield


def reloading(random, model, requests):
    while True:
        weights = [model.tensor(256 * KIB) for _ in range(3)]
        for _ in range(random.randint(2, requests // 4)):
            model.read(random.choice(weights))
            yield


def host_window(random, model, requests):
    recent = collections.deque(maxlen=random.randint(2, min(100, requests // 2)))
    while True:
        model.answer(KIB)
        recent.append(np.ones(256 * KIB, "uint8"))
        yield


def host_log(random, model, requests):
    """It is written out now and then."""
    while True:
        lines = []
        for _ in range(random.randint(3, min(100, requests // 3))):
            model.answer(KIB)
            lines += [np.ones(8 * KIB, "uint8") for _ in range(32)]
            yield


def paged_chats(random, model, requests):
    """Kernels keep getting the pages of a chat, until it ends."""
    while True:
        pages = []
        for _ in range(random.randint(3, requests // 4)):
            pages.append(model.tensor(32 * KIB))
            model.read(random.choice(pages))
            yield


def trimmed_context(random, model, requests):
    """One block grows up to a limit, and then either slides or begins again."""
    limit = random.randint(3, min(100, requests // 3))
    slides = random.random() < 0.5
    for request in forever():
        length = min(request, limit) if slides else request % limit
        context = model.tensor((1 + length) * 16 * KIB)
        model.read(context)
        yield


def shared_batch(size):
    batch = np.frombuffer(mmap.mmap(-1, size), "uint8")
    batch[:] = 1
    return batch


def shared_window(random, model, requests):
    recent = collections.deque(maxlen=random.randint(2, min(50, requests // 3)))
    while True:
        model.answer(KIB)
        recent.append(shared_batch(256 * KIB))
        yield


def record(random):
    """About 400 bytes, in Python's own arenas."""
    return {"id": str(random.random()), "scores": [random.random() for _ in range(3)]}


def busy_heap(random, model, requests):
    """Each request makes objects and arrays of any size, and keeps them until the next."""
    while True:
        model.answer(KIB)
        objects = [record(random) for _ in range(int(2000 ** random.random()))]
        objects.append(np.ones(random.randrange(1, 2048) * KIB, "uint8"))
        yield


def kept_answers(random, model, requests):
    every = random.randint(1, max(1, requests // 20))
    kept = []
    for request in forever():
        answer = model.answer(random.randrange(16, 64) * KIB)
        kept += [answer] * (request % every == 0)
        yield


def kept_by_chance(random, model, requests):
    """As on a path that only some requests take."""
    chance = random.uniform(min(1, 20 / requests), 1)
    kept = []
    while True:
        question = model.tensor(32 * KIB)
        model.read(question)
        kept += [question] * (random.random() < chance)
        yield


def late_start(random, model, requests):
    start = random.uniform(0.3, 0.85) * requests
    kept = []
    for request in forever():
        answer = model.answer(32 * KIB)
        kept += [answer] * (request >= start)
        yield


def early_stop(random, model, requests):
    kept = []
    for _ in range(int(random.uniform(0.3, 0.8) * requests)):
        kept.append(model.answer(32 * KIB))
        yield
    yield from plain(random, model, requests)


def below_a_burst(random, model, requests):
    kept = []
    for request in forever():
        size = 1 if request else random.randint(2, requests // 4)
        batch = [model.answer(32 * KIB) for _ in range(size)]
        kept += batch[: request % 4 == 1]
        del batch
        yield


def out_of_a_window(random, model, requests):
    recent = collections.deque(maxlen=random.randint(2, requests // 6))
    kept = []
    for request in forever():
        recent.append(model.answer(32 * KIB))
        kept += [recent[-1]] * (request % 3 == 0)
        yield


def beside_a_long_session(random, model, requests):
    end = int(random.uniform(0.3, 0.9) * requests)
    kept = []
    for request in forever():
        kept += [model.answer(32 * KIB) for _ in range(1 + 200 // requests)]
        if request == end:
            del kept[0]
        yield


def old_models(random, model, requests):
    period = max(1, requests // random.randint(7, 30))
    versions = []
    while True:
        versions.append(model.tensor(MIB))
        for _ in range(period):
            model.read(versions[-1])
            yield


def host_arrays(random, model, requests):
    size = max(64 * KIB, random.randint(16, 48) * MIB // requests)
    kept = []
    while True:
        model.answer(KIB)
        kept.append(np.ones(size, "uint8"))
        yield


def host_crumbs(random, model, requests):
    count = 1 + random.randint(16, 48) * MIB // requests // (4 * KIB)
    kept = []
    while True:
        model.answer(KIB)
        kept += [np.ones(4 * KIB, "uint8") for _ in range(count)]
        yield


def searched_answers(random, model, requests):
    """A cache that never evicts. Kernels go on getting all of it."""
    every = 1 + requests // 150
    period = max(2, requests // random.randint(8, 30))
    kept = []
    for request in forever():
        answer = model.answer(256 * KIB)
        kept += [answer] * (request % every == 0)
        for earlier in kept * (request % period == 0):
            model.read(earlier)
        yield


def untrimmed_context(random, model, requests):
    """One block is replaced by a longer one, after the old one has gone or before."""
    gain = random.randint(512, 2048) // requests * KIB or KIB
    frees_first = random.random() < 0.5
    for request in forever():
        if frees_first:
            context = None
        context = model.tensor((1 + request) * gain)
        model.answer(KIB)
        yield context


def shared_mappings(random, model, requests):
    size = random.randint(16, 48) * MIB // requests
    kept = []
    while True:
        model.answer(KIB)
        kept.append(shared_batch(size))
        yield


def released_at_last(random, model, requests):
    """Only the shutdown lets go, and a few requests still follow."""
    kept = []
    for _ in range(int(random.uniform(0.8, 0.98) * requests)):
        kept.append(model.answer(32 * KIB))
        yield
    kept.clear()
    yield from plain(random, model, requests)


def late_beside_an_old_block(random, model, requests):
    start = random.uniform(0.75, 0.88) * requests
    kept = []
    for request in forever():
        answer = model.answer(max(32 * KIB, 32 * MIB // requests // KIB * KIB))
        kept += [answer] * (request == 0 or request >= start)
        yield


def rare_reloads(random, model, requests):
    period = 1 + requests // random.randint(3, 5)
    versions = []
    while True:
        versions.append(model.tensor(4 * MIB))
        for _ in range(period):
            model.answer(KIB)
            yield


def host_objects(random, model, requests):
    count = 1 + random.randint(8, 24) * MIB // requests // 400
    kept = []
    while True:
        model.answer(KIB)
        kept += [record(random) for _ in range(count)]
        yield


def host_buffer(random, model, requests):
    size = random.randint(8, 32) * MIB // requests
    log = bytearray()
    while True:
        model.answer(KIB)
        log += b"x" * size
        yield


def late_host_arrays(random, model, requests):
    start = random.uniform(0.5, 0.85) * requests
    size = int(random.randint(16, 32) * MIB / (requests - start))
    kept = []
    for request in forever():
        model.answer(KIB)
        kept += [np.ones(size, "uint8") for _ in range(request >= start)]
        yield


def few_large_answers(random, model, requests):
    """Its program is cut short after a few requests."""
    kept = []
    while True:
        kept.append(model.answer(4 * MIB))
        yield


def kept_without_calls(random, model, requests):
    """As a tuner keeps its builds. Beside other habits it grows between their calls."""
    size = random.randint(32, 64) * MIB // requests
    kept = []
    while True:
        kept.append(b"x" * size)
        yield


HEALTHY = [
    *(plain, window, bursts, evicting_cache, memo, conversations, lazy_weights, experts),
    *(late_collection, warm_up, reloading, host_window, host_log, window_after_warm_up),
    *(paged_chats, trimmed_context, shared_window, busy_heap),
]
# These must get a finding.
PLAINLY_LEAKING = [
    *(kept_answers, kept_by_chance, late_start, early_stop, below_a_burst, out_of_a_window),
    *(old_models, host_arrays, host_crumbs, beside_a_long_session),
]
# These must not pass.
LEAKING = [
    *PLAINLY_LEAKING,
    *(searched_answers, untrimmed_context, shared_mappings, released_at_last, rare_reloads),
    *(late_beside_an_old_block, host_objects, host_buffer, late_host_arrays, kept_without_calls),
    few_large_answers,
]
