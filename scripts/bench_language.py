"""The benchmark's language model: distilgpt2 generating greedily on the Relax VM, on one thread.

Usage: bench_language.py compile DIRECTORY
       bench_language.py run DIRECTORY pooled|naive
"""

import math
import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import tvm
from tvm import relax, te, topi

from decoding import Array, Weights, export, load_weights, matvec, measure, save_weights

LAYERS = 6
HEADS = 12
HEAD_WIDTH = 64
WIDTH = HEADS * HEAD_WIDTH
EPSILON = 1e-5
GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715
PROJECTIONS = ("c_attn.weight", "c_proj.weight", "c_fc.weight")

PROMPT = [464, 2106, 286, 262, 3644, 2540, 287, 262]  # The history of the computer began in the
CHECKED_TOKENS = 16
TIMED_TOKENS = 64  # with the prompt's, which take a step each like the others
KV_CACHE = "vm.builtin.attention_kv_cache"


def embed(words: te.Tensor, places: te.Tensor, token: te.Tensor, position: te.Tensor) -> te.Tensor:
    return te.compute((WIDTH,), lambda i: words[token[()], i] + places[position[()], i])


def layer_norm(x: te.Tensor, gain: te.Tensor, bias: te.Tensor) -> te.Tensor:
    return topi.nn.layer_norm(x, gain, bias, [0], EPSILON)


def gelu(x: te.Tensor) -> te.Tensor:
    return 0.5 * x * (1 + topi.tanh(GELU_SCALE * (x + GELU_CUBIC * x * x * x)))


def third(joined: te.Tensor, which: int) -> te.Tensor:
    """The query, the key or the value, as one row of a cache."""
    return te.compute((1, WIDTH), lambda _, i: joined[which * WIDTH + i])


def attention_scores(query: te.Tensor, keys: te.Tensor) -> te.Tensor:
    k = te.reduce_axis((0, HEAD_WIDTH))
    products = te.compute(
        (keys.shape[0], HEADS),
        lambda t, h: te.sum(query[0, h * HEAD_WIDTH + k] * keys[t, h * HEAD_WIDTH + k], k),
    )
    return topi.nn.softmax(products * HEAD_WIDTH**-0.5, axis=0)


def attention_mix(scores: te.Tensor, values: te.Tensor) -> te.Tensor:
    t = te.reduce_axis((0, values.shape[0]))
    return te.compute((WIDTH,), lambda i: te.sum(scores[t, i // HEAD_WIDTH] * values[t, i], t))


def build(shapes: dict[str, tuple[int, ...]]) -> tvm.IRModule:
    """main(token, position, [length], *caches, *weights) fills the caches and picks a token."""
    length = tvm.tirx.Var("length", "int64")
    token = relax.Var("token", relax.TensorType((), "int32"))
    position = relax.Var("position", relax.TensorType((), "int32"))
    extent = relax.Var("extent", relax.ShapeType([length]))
    caches = [relax.Var(f"cache{i}", relax.AnyType()) for i in range(2 * LAYERS)]
    weights = {
        name: relax.Var(name, relax.TensorType(shape, "float32")) for name, shape in shapes.items()
    }
    builder = relax.BlockBuilder()
    emit = builder.emit_te

    def normalize(x: relax.Var, name: str) -> relax.Var:
        return emit(layer_norm, x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def project(x: relax.Var, name: str) -> relax.Var:
        return emit(topi.add, emit(matvec, weights[f"{name}.weight"], x), weights[f"{name}.bias"])

    def remember(cache: relax.Var, row: relax.Var) -> relax.Var:
        """Appends the row and gives all rows so far."""
        append, view = (relax.ExternFunc(f"{KV_CACHE}_{verb}") for verb in ("append", "view"))
        longer = builder.emit(relax.Call(append, [cache, row], ty_args=[relax.AnyType()]))
        shape = relax.ShapeExpr([length, WIDTH])
        rows = relax.TensorType(shape, "float32")
        return builder.emit(relax.Call(view, [longer, shape], ty_args=[rows]))

    parameters = [token, position, extent, *caches, *weights.values()]
    with builder.function("main", parameters, pure=False):
        x = emit(embed, weights["wte.weight"], weights["wpe.weight"], token, position)
        for i in range(LAYERS):
            joined = project(normalize(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
            query, key, value = (emit(third, joined, which) for which in range(3))
            scores = emit(attention_scores, query, remember(caches[2 * i], key))
            mixed = emit(attention_mix, scores, remember(caches[2 * i + 1], value))
            x = emit(topi.add, x, project(mixed, f"h.{i}.attn.c_proj"))
            hidden = emit(gelu, project(normalize(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc"))
            x = emit(topi.add, x, project(hidden, f"h.{i}.mlp.c_proj"))
        logits = emit(matvec, weights["wte.weight"], normalize(x, "ln_f"))
        builder.emit_func_output(emit(topi.argmax, logits, 0))
    return builder.get()


def generate(vm: relax.VirtualMachine, weights: Weights) -> Iterator[int]:
    """The model's choice after each token: first the prompt's tokens, then its own."""
    step = vm["main"]
    create = tvm.get_global_func(f"{KV_CACHE}_create")
    no_rows = tvm.runtime.empty((0, WIDTH), "float32")
    room = tvm.runtime.ShapeTuple([TIMED_TOKENS, WIDTH])
    caches = [create(no_rows, room, 0) for _ in range(2 * LAYERS)]
    chosen = 0
    for position in count():
        token = PROMPT[position] if position < len(PROMPT) else chosen
        inputs = [tvm.runtime.tensor(np.array(value, np.int32)) for value in (token, position)]
        extent = tvm.runtime.ShapeTuple([position + 1])
        chosen = int(step(*inputs, extent, *caches, *weights.values()).numpy())
        yield chosen


def reference_choices(weights: dict[str, Array], tokens: list[int]) -> list[int]:
    """The choice after each token, by NumPy over the published weights, with no cache."""

    def normalize(x: Array, name: str) -> Array:
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON)
        return np.asarray(scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"])

    def project(x: Array, name: str) -> Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    length = len(tokens)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:length]
    for i in range(LAYERS):
        joined = project(normalize(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
        queries, keys, values = joined.reshape(length, 3, HEADS, HEAD_WIDTH).transpose(1, 2, 0, 3)
        scores = queries @ keys.transpose(0, 2, 1) * HEAD_WIDTH**-0.5
        scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = scores / scores.sum(-1, keepdims=True) @ values
        x = x + project(mixed.transpose(1, 0, 2).reshape(length, WIDTH), f"h.{i}.attn.c_proj")
        hidden = project(normalize(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        hidden = 0.5 * hidden * (1 + np.tanh(GELU_SCALE * (hidden + GELU_CUBIC * hidden**3)))
        x = x + project(hidden, f"h.{i}.mlp.c_proj")
    return [int(logits.argmax()) for logits in normalize(x, "ln_f") @ weights["wte.weight"].T]


def download() -> dict[str, Array]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    return {
        name.removeprefix("transformer."): weight
        for name, weight in stored.items()
        if not name.endswith(".attn.bias")  # a causal mask, not a weight
    }


def open_vm(library: Path, pool: str) -> relax.VirtualMachine:
    return relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu(), memory_cfg=pool)


def compile_model(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    library, unchecked = directory / "language.so", directory / "language-unchecked.so"
    library.unlink(missing_ok=True)
    published = download()
    # GPT-2 stores a projection with a column for each output, and matvec wants a row.
    weights = {name: w.T if name.endswith(PROJECTIONS) else w for name, w in published.items()}
    save_weights(weights, directory / "language")
    export(build({name: weight.shape for name, weight in weights.items()}), unchecked)

    choices = generate(open_vm(unchecked, "pooled"), load_weights(directory / "language"))
    chosen = list(islice(choices, len(PROMPT) - 1 + CHECKED_TOKENS))
    expected = reference_choices(published, PROMPT + chosen[len(PROMPT) - 1 : -1])
    if chosen != expected:
        sys.exit(f"bench_language: TVM chose {chosen}, but NumPy {expected}")
    unchecked.rename(library)


def run(directory: Path, pool: str) -> None:
    vm = open_vm(directory / "language.so", pool)

    def steps(weights: Weights) -> Iterator[bytes]:
        return (token.to_bytes(4, "little") for token in generate(vm, weights))

    measure(directory / "language", steps, TIMED_TOKENS)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compile", where]:
            compile_model(Path(where))
        case ["run", where, "pooled" | "naive" as pool_kind]:
            run(Path(where), pool_kind)
        case _:
            sys.exit(__doc__)
