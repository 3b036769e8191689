"""A small Llama-style decoder layer on our kernels alone, against the same layer in PyTorch."""

from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from example_kernels import kernels

import ascdsl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

HIDDEN, INNER, QUERY_HEADS, KEY_HEADS, WIDTH, PAGE = 96, 160, 4, 2, 32, 16
HEADS = [QUERY_HEADS, KEY_HEADS, KEY_HEADS]
PROMPTS, STEPS = [15, 1, 22], 3  # the first request reaches a new page while it decodes
TABLE = [[4, 1], [0, 5], [3, 2]]
LINEAR = "kernel linear(x: f16[M, K], weight: f16[N, K]) -> (y: f16[M, N]) { y = x @ transpose(weight) }"


def draw_weights():
    shapes = {
        "qkv": (sum(HEADS) * WIDTH, HIDDEN),
        "out": (HIDDEN, QUERY_HEADS * WIDTH),
        "gate_up": (2 * INNER, HIDDEN),
        "down": (HIDDEN, INNER),
    }
    weights = {name: torch.randn(shape) / shape[1] ** 0.5 for name, shape in shapes.items()}
    weights |= {name: 0.5 + torch.rand(HIDDEN) for name in ("first_norm", "second_norm")}
    angles = torch.outer(torch.arange(2.0 * PAGE), 1e4 ** (-torch.arange(0, WIDTH, 2) / WIDTH))
    weights["cos_sin"] = torch.cat([angles.cos(), angles.sin()], -1)
    return {name: weight.half() for name, weight in weights.items()}


def in_pytorch(x, weights):
    """All positions of one request at once, in float64."""
    w, x = SimpleNamespace(**{name: weight.double() for name, weight in weights.items()}), x.double()
    functional, (cos, sin) = torch.nn.functional, w.cos_sin[: len(x)].chunk(2, -1)

    def turned(heads):
        a, b = heads.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    qkv = functional.rms_norm(x, [HIDDEN], w.first_norm, 1e-6) @ w.qkv.T
    q, k, v = qkv.view(len(x), -1, WIDTH).transpose(0, 1).split(HEADS)
    heads = functional.scaled_dot_product_attention(turned(q), turned(k), v, is_causal=True, enable_gqa=True)
    x = x + heads.transpose(0, 1).flatten(1) @ w.out.T
    gate, up = (functional.rms_norm(x, [HIDDEN], w.second_norm, 1e-6) @ w.gate_up.T).chunk(2, -1)
    return x + (functional.silu(gate) * up) @ w.down.T


class Layer:
    """As in vLLM, it returns a residual for the next layer's norm to add."""

    def __init__(self, weights):
        attention = ascdsl.load(Path(__file__).parents[1] / "attention.asc")
        found = {**kernels(), **attention, **ascdsl.loads(LINEAR)}
        names = (
            "rms_norm add_rms_norm linear rotary_in_place kv_cache_write swiglu ragged_prefill paged_decode"
        )
        self.ops = SimpleNamespace(**{name: found[name].torch() for name in names.split()})
        self.w, self.table = SimpleNamespace(**weights), torch.tensor(TABLE, dtype=torch.int32)
        self.caches = [torch.zeros(6, PAGE, KEY_HEADS, WIDTH, dtype=torch.float16) for _ in "kv"]

    def __call__(self, x, request, position, starts=None):
        ops, w = self.ops, self.w
        q, k, v = ops.linear(ops.rms_norm(x, w.first_norm), w.qkv).view(len(x), -1, WIDTH).split(HEADS, 1)
        ops.rotary_in_place(q, k, w.cos_sin, position)
        slot = self.table[request, position // PAGE] * PAGE + position % PAGE
        ops.kv_cache_write(k, v, slot, *(cache.flatten(0, 1) for cache in self.caches))
        if starts is None:
            heads = ops.paged_decode(q, *self.caches, self.table, position.int() + 1)
        else:
            heads = ops.ragged_prefill(q, k, v, starts)
        normed, residual = ops.add_rms_norm(ops.linear(heads.flatten(1), w.out), x, w.second_norm)
        return ops.linear(ops.swiglu(ops.linear(normed, w.gate_up)), w.down), residual


def assert_matches(outputs, expected):
    """The layer rounds to f16 nine times on the way, each by up to 2^-11."""
    error = sum(output.double() for output in outputs) - expected
    assert (error.norm(dim=-1) < 9**0.5 * 2**-11 * expected.norm(dim=-1)).all()


def test_prefill_and_decoding_match_pytorch():
    torch.manual_seed(0)
    weights, tokens = draw_weights(), [torch.randn(n + STEPS, HIDDEN).half() for n in PROMPTS]
    layer, expected = Layer(weights), [in_pytorch(x, weights) for x in tokens]
    requests, lengths = torch.arange(len(PROMPTS)), torch.tensor(PROMPTS)

    starts = torch.tensor([0, *lengths.cumsum(0)], dtype=torch.int32)
    position = torch.cat([torch.arange(end - start) for start, end in pairwise(starts)])
    prompts, wanted = (torch.cat([x[:-STEPS] for x in each]) for each in (tokens, expected))
    assert_matches(layer(prompts, requests.repeat_interleave(lengths), position, starts), wanted)

    for step in range(STEPS):
        new, wanted = (torch.stack([x[step - STEPS] for x in each]) for each in (tokens, expected))
        assert_matches(layer(new, requests, lengths + step), wanted)
