"""Each example against a formula in plain NumPy, which shares nothing with the reference backend."""

import math

import numpy as np
import pytest
from example_kernels import BACKENDS, kernels, run
from ml_dtypes import bfloat16 as bf16
from ml_dtypes import finfo

f16, f32 = np.float16, np.float32
CASES = {}
SHAPES = [(1, 1), (49, 100), (257, 7), (3, 2049)]


def case(T, shapes=SHAPES):
    """The function gives a kernel's arguments and its expected results, from a `Data` and two sizes."""

    def register(function):
        CASES[function.__name__] = (function, T, shapes)

    return register


class Data:
    def __init__(self, T):
        self.T = T
        self.random = np.random.default_rng(0)

    def __call__(self, *shape, scale=1.0, dtype=None):
        """Random doubles that the type holds exactly."""
        return self.round(self.random.normal(size=shape) * scale, dtype)

    def round(self, x, dtype=None):
        return np.asarray(x).astype(dtype or self.T).astype(np.float64)

    def i8(self, *shape):
        return self.random.integers(-128, 128, shape, np.int8)


def lse(x):
    top = x.max(-1, keepdims=True)
    return top + np.log(np.exp(x - top).sum(-1, keepdims=True))


def unit(x, eps=1e-6):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def standard(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def quantised(y):
    scale = np.maximum(np.abs(y).max(-1), 1e-12) / 127
    return {"q": y / scale[:, None], "scale": scale}


def fractals(x, padding=0.0, width=16):
    """FRACTAL_NZ by the offset of each element, rather than by reshaping."""
    rows, columns = (n + -n % side for n, side in zip(x.shape, (16, width), strict=True))
    flat = np.full(rows * columns, padding)
    i, j = np.indices(x.shape)
    flat[j // width * width * rows + width * i + j % width] = x
    return flat.reshape(columns // width, rows // 16, 16, width)


def padded(x, value, by=5):
    return np.concatenate([x, np.full((*x.shape[:-1], by), value)], axis=-1)


def base10(x, T):
    top, block = x.max(-1, keepdims=True), np.ones(32 // np.dtype(T).itemsize)
    return {"y": (x - lse(x)) / math.log(10), "sum": np.exp(lse(x) - top) * block, "max": top * block}


def masked_rows(d, M, dtype):
    peaks = d(M, dtype=dtype)
    peaks[1::3] = finfo(dtype).min
    return peaks, peaks == float(finfo(dtype).min)


@case(f32, [*SHAPES, (2, 60000)])
def softmax(d, M, N):
    x = d(M, N, scale=3)
    return {"x": x}, {"y": np.exp(x - lse(x))}


@case(f16, [*SHAPES, (2, 60000)])
def layer_norm(d, M, N):
    x, gamma, beta = d(M, N), d(N), d(N)
    return {"x": x, "gamma": gamma, "beta": beta}, {"y": standard(x) * gamma + beta}


@case(bf16)
def rms_norm(d, M, N):
    x, gamma = d(2, M, N), d(N)
    return {"x": x, "gamma": gamma, "eps": 0.5}, {"y": unit(x, 0.5) * gamma}


@case(f32, SHAPES[1:])
def rms_norm_backward(d, M, N):
    dy, x, w = d(M, N), d(M, N), d(N)
    r = np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    dx = dy * w / r - x * (dy * w * x).sum(-1, keepdims=True) / (N * r**3)
    return {"dy": dy, "x": x, "w": w}, {"dx": dx, "dw": (dy * x / r).sum(0)}


@case(f32)
def gelu(d, M, N):
    x = d(M, N, scale=3)
    return {"x": x}, {"y": x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))}


@case(bf16)
def log_softmax(d, M, N):
    x = d(M, N, scale=40)
    return {"x": x}, {"y": x - lse(x)}


@case(f32)
def log_softmax10(d, M, N):
    x = d(M, N, scale=3)
    return {"x": x}, base10(x, d.T)


@case(f16)
def log_softmax10_padded(d, M, N):
    x = d(M, N, scale=3)
    expected = base10(x, d.T)
    return {"x": padded(x, np.nan), "K": N}, expected | {"y": padded(expected["y"], 0)}


@case(f16)
def log_softmax10_nz(d, M, N):
    x = d(M, N, scale=3)
    expected = base10(x, d.T)
    return {"x": fractals(x, np.nan), "M": M, "K": N}, expected | {"y": fractals(expected["y"])}


@case(f16)
def adjust_softmax_res(d, M, N):
    res, (peaks, hit) = d(M, N), masked_rows(d, M, d.T)
    return {"res": res, "max": peaks, "to": 0.25}, {"y": np.where(hit[:, None], 0.25, res)}


@case(f32)
def adjust_softmax_res_found(d, M, N):
    res, (peaks, hit) = d(M, N), masked_rows(d, M, d.T)
    expected = {"y": np.where(hit[:, None], 0, res), "found": hit.any()}
    return {"res": res, "max": peaks[:, None] * np.ones(8)}, expected


@case(f16)
def adjust_softmax_res_in_place(d, M, N):
    res, (peaks, hit) = d(M, N), masked_rows(d, M, f32)
    return {"res": res, "max": peaks[:, None] * np.ones(8)}, {"res": np.where(hit[:, None], 0, res)}


@case(f16, [(16, 16), (48, 112), (272, 32)])
def adjust_softmax_res_nz(d, M, N):
    res, (peaks, hit) = d(M, N), masked_rows(d, M, f32)
    expected = {"y": fractals(np.where(hit[:, None], 0, res)), "found": True}
    return {"res": fractals(res), "max": peaks[:, None] * np.ones(8)}, expected


def normalized(d, M, N):
    x, mean, variance = d(M, N), d(M, dtype=f32), np.abs(d(M, dtype=f32))
    rstd = (variance + 1e-5) ** -0.5
    return {"x": x, "mean": mean, "variance": variance}, (x - mean[:, None]) * rstd[:, None], rstd


@case(f16)
def normalize(d, M, N):
    (given, y, rstd), gamma, beta = normalized(d, M, N), d(N, dtype=f32), d(N, dtype=f32)
    return given | {"gamma": gamma, "beta": beta, "U": "f32"}, {"y": y * gamma + beta, "rstd": rstd}


@case(f32)
def normalize_plain(d, M, N):
    given, y, rstd = normalized(d, M, N)
    return given, {"y": y, "rstd": rstd}


@case(bf16)
def normalize_padded(d, M, N):
    (given, y, rstd), gamma, beta = normalized(d, M, N), d(N), d(N)
    given |= {name: padded(v, np.nan) for name, v in (("x", given["x"]), ("gamma", gamma), ("beta", beta))}
    return given | {"R": N}, {"y": padded(y * gamma + beta, 0), "rstd": rstd}


def dropped(d, M, N, pack):
    x, keep = d(M, N), d.random.random((M, N)) < 0.7
    return {"x": x, "mask": pack(keep).astype(np.uint8), "keep_prob": 0.7}, {"y": x * keep / 0.7}


@case(f32)
def dropout(d, M, N):
    return dropped(d, M, N, lambda keep: keep * d.random.integers(1, 256, keep.shape))


@case(f16)
def dropout_padded(d, M, N):
    return dropped(d, M, N, lambda keep: padded(keep, 255))


@case(f32)
def dropout_bits(d, M, N):
    return dropped(d, M, N, lambda keep: padded(np.packbits(keep, -1, bitorder="little"), 255))


@case(bf16)
def dropout_bit_stream(d, M, N):
    return dropped(d, M, N, lambda keep: padded(np.packbits(keep, bitorder="little"), 255))


@case(np.int16)
def sub_relu_cast_i8(d, M, N):
    a, b = (d.random.choice([-32768, -70, -1, 0, 3, 90, 32767], (M, N)) for _ in range(2))
    return {"a": a, "b": b}, {"y": np.clip(a - b, 0, 127)}


@case(None)
def sub_relu_cast_f16(d, M, N):
    a, b = d(M, N, dtype=f32), d(M, N, dtype=f32)
    return {"a": a, "b": b}, {"y": np.maximum(a - b, 0)}


@case(None)
def sub_relu_cast_plain(d, M, N):
    a, b = d(M, N, scale=70, dtype=f16), d(M, N, scale=70, dtype=f16)
    return {"a": a, "b": b}, {"y": np.clip(np.rint(d.round(a - b, f16)), 0, 127)}


@case(bf16)
def swiglu(d, M, N):
    gate, up = d(M, N), d(M, N)
    return {"x": np.hstack([gate, up])}, {"y": gate * sigmoid(gate) * up}


@case(f32)
def swiglu_backward(d, M, N):
    dy, gate, up, h = d(M, N), d(M, N), d(M, N), 1e-5
    slope = ((gate + h) * sigmoid(gate + h) - (gate - h) * sigmoid(gate - h)) / (2 * h)
    return {"dy": dy, "x": np.hstack([gate, up])}, {
        "dx": np.hstack([dy * up * slope, dy * gate * sigmoid(gate)])
    }


@case(f16)
def swiglu_quant(d, M, N):
    gate, up = d(M, N), d(M, N)
    return {"x": np.hstack([gate, up])}, quantised(gate * sigmoid(gate) * up)


def residual(d, M, N):
    x, r, gamma = d(M, N), d(M, N), d(N)
    h = d.round(x + r)
    return {"x": x, "r": r, "gamma": gamma}, h, unit(h) * gamma


@case(f16)
def add_rms_norm(d, M, N):
    given, h, y = residual(d, M, N)
    return given, {"y": y, "h": h}


@case(bf16, [*SHAPES, (2, 60000)])
def add_rms_norm_in_place(d, M, N):
    given, h, y = residual(d, M, N)
    return given, {"x": y, "r": h}


@case(bf16)
def add_rms_norm_quant(d, M, N):
    given, h, y = residual(d, M, N)
    return given, {"r": h, **quantised(y)}


@case(bf16)
def add_rms_norm_bias(d, M, N):
    given, h, y = residual(d, M, N)
    beta, rstd = d(N), 1 / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-6)
    return given | {"beta": beta}, {"y": y + beta, "rstd": rstd, "h": h}


def fused(d, *parts):
    """Views of one array, whose rows hold a row of each part."""
    whole = np.hstack([part.reshape(len(part), -1) for part in parts]).astype(d.T)
    views = np.split(whole, np.cumsum([part[0].size for part in parts[:-1]]), axis=1)
    return [view.reshape(part.shape) for view, part in zip(views, parts, strict=True)]


@case(f16, [*SHAPES, (70, 128)])
def gated_rms_norm(d, M, N):
    x, z, weight = d(M, 3 * N), d(M, 3 * N), d(3 * N)
    groups = x.reshape(M, 3, N)
    given = dict(zip("xz", fused(d, x, z), strict=True)) | {"weight": weight, "size": N}
    rstd = 1 / np.sqrt((groups * groups).mean(-1) + 1e-6)
    return given, {"y": unit(groups).reshape(M, -1) * weight * z * sigmoid(z), "rstd": rstd.T.ravel()}


def partly_rotated(heads, cos_sin):
    R = cos_sin.shape[-1] // 2
    turned = (heads[..., :R] + 1j * heads[..., R : 2 * R]) * (cos_sin[:, :R] + 1j * cos_sin[:, R:])[:, None]
    return np.concatenate([turned.real, turned.imag, heads[..., 2 * R :]], -1)


@case(bf16, [*SHAPES, (9, 32)])
def rotary_in_place(d, M, N):
    q, k, cos_sin, position = (
        d(M, 3, 2 * N + 5),
        d(M, 2, 2 * N + 5),
        d(20, 2 * N),
        d.random.integers(20, size=M),
    )
    given = dict(zip("qk", fused(d, q, k, d(M, 7)), strict=False)) | {
        "cos_sin": cos_sin,
        "position": position,
    }
    return given, {"q": partly_rotated(q, cos_sin[position]), "k": partly_rotated(k, cos_sin[position])}


@case(bf16, [*SHAPES, (9, 32)])
def rotary_partial(d, M, N):
    x, cos, sin = d(M, 1, 3, 2 * N + 10), d(M, 1, 1, N, dtype=f32), d(M, 1, 1, N, dtype=f32)
    turned, expected = (x[..., 6:-4:2] + 1j * x[..., 7:-4:2]) * (cos + 1j * sin), x.copy()
    expected[..., 6:-4:2], expected[..., 7:-4:2] = turned.real, turned.imag
    return {"x": x, "cos": cos.repeat(2, -1), "sin": sin.repeat(2, -1), "start": 6}, {"x": expected}


@case(bf16, [*SHAPES, (9, 32)])
def qkv_split_rotary(d, M, N):
    D, cos_sin, position = 3 * N - 1, d(20, 2 * N), d.random.integers(20, size=M)
    q, k, v, q_gamma, k_gamma, q_beta = d(M, 4, D), d(M, 2, D), d(M, 2 * D), d(D), d(D), d(D)
    given = {
        "qkv": np.hstack([q.reshape(M, -1), k.reshape(M, -1), v]),
        "cos_sin": cos_sin,
        "position": position,
    }
    given |= {"q_gamma": q_gamma, "k_gamma": k_gamma, "K": 2, "q_beta": q_beta}
    q, k = (partly_rotated(h, cos_sin[position]) for h in (unit(q) * q_gamma + q_beta, unit(k) * k_gamma))
    return given, {"q": q.reshape(M, -1), "k": k.reshape(M, -1), "v": v}


def rotated(d, M, D, join):
    """A rotation is a complex product."""
    a, b, cos, sin, position = d(M, 3, D), d(M, 3, D), d(20, D), d(20, D), d.random.integers(20, size=M)
    turned = (a + 1j * b) * (cos + 1j * sin)[position, None]
    return {"x": join(a, b), "position": position, "cos": cos, "sin": sin}, {
        "y": join(turned.real, turned.imag)
    }


@case(bf16, [*SHAPES, (9, 64)])
def rotary_half(d, M, N):
    return rotated(d, M, N, lambda a, b: np.concatenate([a, b], -1))


@case(f16, [*SHAPES, (9, 64)])
def rotary_interleaved(d, M, N):
    return rotated(d, M, N, lambda a, b: np.stack([a, b], -1).reshape(M, 3, -1))


@case(bf16)
def qkv_split(d, M, N):
    q, k, v, q_gamma, k_gamma = d(M, 4, N), d(M, 2, N), d(M, 2 * N), d(N), d(N)
    given = {
        "qkv": np.hstack([q.reshape(M, -1), k.reshape(M, -1), v]),
        "q_gamma": q_gamma,
        "k_gamma": k_gamma,
    }
    return given | {"K": 2}, {"q": unit(q) * q_gamma, "k": unit(k) * k_gamma, "v": v}


@case(f16)
def kv_cache_write(d, M, N):
    slot = d.random.permutation(M + 4)[:M]
    slot[1::4] = -1
    given, expected = {"slot": slot}, {}
    for name in ("key", "value"):
        given |= {name: d(M, 2, N), f"{name}_cache": d(M + 4, 2, N)}
        expected[f"{name}_cache"] = given[f"{name}_cache"].copy()
        expected[f"{name}_cache"][slot[slot >= 0]] = given[name][slot >= 0]
    return given, expected


@case(f16, SHAPES[1:2])
def embedding(d, M, N):
    weight, tokens = d(11, N), d.random.integers(11, size=(2, M))
    return {"weight": weight, "tokens": tokens}, {"y": weight[tokens]}


@case(bf16, SHAPES[1:2])
def embedding_backward(d, M, N):
    dy, tokens, dweight = d(2, M, N), d.random.integers(-1, 12, size=(2, M)), d(11, N)
    expected, inside = dweight.copy(), (tokens >= 0) & (tokens < 11)
    np.add.at(expected, tokens[inside], dy[inside])
    return {"dy": dy, "tokens": tokens, "dweight": dweight}, {"dweight": expected}


@case(None, SHAPES[1:2])
def token_histogram(d, M, N):
    tokens = d.random.integers(3 * 20 + 1, size=(M, N))
    counts = np.array([np.bincount(row, minlength=61)[20:40] for row in tokens])
    return {"tokens": tokens, "V": 20, "rank": 1}, {"counts": counts, "used": counts > 0}


@case(None, SHAPES[:1])
def count_tokens(d, M, N):
    counts, request, tokens = (
        d.random.integers(9, size=(4, 20)),
        np.array([3, 0, 3]),
        d.random.integers(21, size=(3, 50)),
    )
    expected = np.pad(counts, [(0, 0), (0, 1)])
    np.add.at(expected, (request[:, None], tokens), 1)
    return {"counts": counts, "request": request, "tokens": tokens}, {"counts": expected[:, :20]}


@case(f32)
def group_norm(d, M, N):
    x, gamma, beta = d(M, 6, N, 2), d(6), d(6)
    y = standard(x.reshape(M, 2, -1)).reshape(x.shape) * gamma[:, None, None] + beta[:, None, None]
    return {"x": x, "gamma": gamma, "beta": beta, "G": 2}, {"y": y}


def labelled(d, M, V):
    logits, label = d(M, V, scale=3), d.random.integers(V, size=M)
    label[1::3] = -100
    return logits, label, label >= 0


@case(bf16, [*SHAPES, (3, 152064)])
def cross_entropy(d, M, N):
    logits, label, counted = labelled(d, M, N)
    loss = (lse(logits) - logits)[np.arange(M), label * counted] * counted
    return {"logits": logits, "label": label}, {"loss": loss, "lse": lse(logits)[:, 0]}


@case(f32, [*SHAPES, (3, 152064)])
def cross_entropy_backward(d, M, N):
    (logits, label, counted), dloss = labelled(d, M, N), d(M)
    saved = d.round(lse(logits), f32)
    gradient = np.exp(logits - saved)
    gradient[np.arange(M), label * counted] -= 1
    given = {"logits": logits, "label": label, "lse": saved[:, 0], "dloss": dloss}
    return given, {"logits": gradient * (dloss * counted)[:, None]}


@case(f32, [*SHAPES[1:], (3, 152064)])  # with one class, the gradient is only what its terms' rounding leaves
def capped_cross_entropy(d, M, N):
    """The gradient is the chain rule's, with each term of the loss written out apart."""
    logits, label, counted = labelled(d, M, N)
    smoothing, z_scale, tokens = 0.125, 2**-10, max(counted.sum(), 1)
    capped = 5 * np.tanh(logits / 5)
    wanted = (1 - smoothing) * (np.arange(N) == label[:, None]) + smoothing / N
    log_p, share = capped - lse(capped), counted[:, None] / tokens
    loss = -(wanted * log_p).sum(-1, keepdims=True) + z_scale * lse(capped) ** 2
    gradient = (np.exp(log_p) - wanted + 2 * z_scale * lse(capped) * np.exp(log_p)) / np.cosh(logits / 5) ** 2
    given = {"logits": logits, "label": label, "tokens": float(tokens), "cap": 5}
    given |= {"smoothing": smoothing, "z_scale": z_scale}
    return given, {"logits": gradient * share, "loss": (loss * share)[:, 0]}


def masked(d, M, N):
    bitmask = d.random.integers(-(2**31), 2**31, (M, -(-N // 32)), np.int32)
    logits, token = d(M, N), np.arange(N)
    return {"logits": logits, "bitmask": bitmask}, np.where(
        bitmask[:, token // 32] >> token % 32 & 1, logits, -np.inf
    )


@case(bf16, [*SHAPES, (3, 152064)])
def apply_token_bitmask(d, M, N):
    given, logits = masked(d, M, N)
    return given, {"logits": logits}


@case(f16)
def apply_token_bitmask_to_rows(d, M, N):
    (given, logits), rows = masked(d, M, N), d.random.permutation(M)[: M // 2 + 1].astype(np.int32)
    chosen = np.isin(np.arange(M), rows)[:, None]
    return given | {"rows": rows}, {"logits": np.where(chosen, logits, given["logits"])}


@case(None, [(1, 1), (49, 100), (3, 2049)])
def slot_mapping(d, M, N):
    """Rank 1 of 2 keeps a count of the positions that are its own."""
    starts = np.concatenate([[0], np.sort(d.random.integers(N + 1, size=M - 1)), [N]]).astype(np.int32)
    positions, table = (
        d.random.integers(656 * 40, size=N),
        d.random.integers(9999, size=(M + 1, 20), dtype=np.int32),
    )
    is_own = np.arange(656 * 40) // 8 % 2 == 1
    block, offset = divmod(np.cumsum(is_own)[positions] - 1, 656)
    slots = np.where(
        is_own[positions], table[np.repeat(np.arange(M), np.diff(starts)), block] * 656 + offset, -1
    )
    given = {"starts": starts, "positions": positions, "block_table": table, "block_size": 656, "P": N + 3}
    return given | {"world": 2, "rank": 1, "interleave": 8}, {"slots": [*slots, -1, -1, -1]}


def ragged(d, rows, count):
    """Offsets that leave a row out, and give some segments none."""
    return np.sort([0, *d.random.integers(rows, size=count)]).astype(np.int32)


@case(bf16)
def live_swiglu_quant(d, M, N):
    x, counts, q, scale = d(M, 2 * N), np.diff(ragged(d, M + 1, 5)), np.ones((M, N), np.int8), d(M, dtype=f32)
    live = np.arange(M) < counts.sum()
    new = quantised(x[:, :N] * sigmoid(x[:, :N]) * x[:, N:])
    expected = {"y": np.where(live[:, None], new["q"], q), "scale": np.where(live, new["scale"], scale)}
    return {"x": x, "group_list": counts, "y": q, "scale": scale}, expected


@case(None, [(1, 1), (49, 3)])
def check_drafts(d, B, K):
    counts, tokens = d.random.integers(K + 1, size=B), np.full((B, K + 1), -1, np.int32)
    draft, target = d.random.random((2, counts.sum())) < 0.8
    bonus, is_greedy, expected = np.arange(B, dtype=np.int32) + 2, d.random.random(B) < 0.8, tokens.copy()
    for b in np.flatnonzero(is_greedy):
        for place, at in enumerate(range(counts[:b].sum(), counts[: b + 1].sum())):
            expected[b, place] = target[at]
            if draft[at] != target[at]:
                break
        else:
            expected[b, counts[b]] = bonus[b]
    given = {"tokens": tokens, "ends": counts.cumsum(dtype=np.int32), "bonus": bonus, "is_greedy": is_greedy}
    return given | {"draft": draft.astype(np.int32), "target": target.astype(np.int64)}, {"tokens": expected}


@case(bf16, [(1, 1), (49, 100)])
def causal_conv(d, M, N):
    x, weight, bias, states, starts = d(M, N), d(4, N), d(N), d(20, 3, N), ragged(d, M + 1, 12)
    slots, has_state = d.random.permutation(13)[:12].astype(np.int32) - 1, np.arange(12) % 3 != 1
    y, after = np.zeros((M, N)), states.copy()
    for slot, is_known, start, end in zip(slots, has_state, starts, starts[1:], strict=False):
        window = list(states[slot] * (is_known and slot >= 0))
        for row in range(start, end):
            taps = (weight * [*window, x[row]]).sum(0) + bias
            y[row], window = taps * sigmoid(taps), [*window[1:], x[row]]
        after[slot] = window if slot >= 0 else after[slot]
    given = {"x": x, "weight": weight, "bias": bias, "states": states, "starts": starts, "slots": slots}
    return given | {"has_state": has_state}, {"states": after, "y": y}


@case(f16)
def apply_penalties(d, M, N):
    logits, counts = d(M, N), d.random.integers(3, size=(M, N))
    r, f, p = d.round(1 + d.random.random((3, M)), f32)
    damped = logits * r[:, None] ** -(np.sign(logits) * (counts > 0))
    given = {"logits": logits, "counts": counts, "repetition": r, "frequency": f, "presence": p}
    return given, {"logits": damped - f[:, None] * counts - p[:, None] * (counts > 0)}


@case(bf16, [*SHAPES, (3, 152064)])
def greedy(d, M, N):
    logits = np.minimum(d(M, N), 2)  # with ties
    return {"logits": logits}, {"token": logits.argmax(-1)}


@case(f32, [(49, 100), (3, 9001)])
def top_k_top_p(d, M, V):
    logits, K = np.minimum(d(M, V), 2), V // 9  # with ties
    k, p = d.random.integers(K + 1, size=M, dtype=np.int32), d.round(d.random.random(M))
    expected = np.full((M, V), -np.inf)
    for m, row in enumerate(logits):
        best = np.argsort(-row, kind="stable")[: max(k[m], 1)]
        kept = best[: np.searchsorted(np.exp(row[best] - lse(row[best])).cumsum(), p[m]) + 1]
        expected[m, kept] = row[kept]
    return {"logits": logits, "k": k, "p": p, "K": K}, {"logits": expected}


@case(bf16, [(1, 8), (300, 256)])
def moe_router(d, M, E):
    x = d(M, E)
    experts = np.argsort(-x, kind="stable")[:, :8]
    best = np.take_along_axis(x, experts, -1)
    return {"x": x, "scale": 2.5}, {"weights": 2.5 * np.exp(best - lse(best)), "experts": experts}


@case(f32)
def adamw(d, M, N):
    p, g, m, v = d(M, N), d(M, N), d(M, N), np.abs(d(M, N))
    m1, v1 = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
    p1 = p - 0.1 * (0.01 * p + m1 / (1 - 0.9**3) / (np.sqrt(v1 / (1 - 0.999**3)) + 1e-8))
    return {"p": p, "grad": g, "m": m, "v": v, "step": 3, "lr": 0.1}, {"p": p1, "m": m1, "v": v1}


@case(bf16, [(3, 40), (2, 128)])
def gated_delta_rule(d, B, K):
    L, J, H, V = 3, 1, 2, 19
    q, k, v, beta = (
        d(B, L, J, K),
        d(B, L, J, K, scale=K**-0.5),
        d(B, L, H, V),
        d.round(d.random.random((B, L, H))),
    )
    g, state = -np.abs(d(B, L, H, dtype=f32)), d(B * L + 2, H, V, K, dtype=f32)
    slots, accepted = d.random.permutation(B * L + 2)[: B * L].reshape(B, L), 1 + np.arange(B)
    y, after = np.zeros((B, L, H, V)), state.copy()
    for b, h in np.ndindex(B, H):
        s = state[slots[b, accepted[b] - 1], h]
        for t in range(L):
            key, s = k[b, t, h * J // H], s * np.exp(g[b, t, h])
            after[slots[b, t], h] = s = s + beta[b, t, h] * np.outer(v[b, t, h] - s @ key, key)
            y[b, t, h] = s @ q[b, t, h * J // H] * 0.25
    given = {
        "q": q,
        "k": k,
        "v": v,
        "beta": beta,
        "g": g,
        "state": state,
        "slots": slots,
        "accepted": accepted,
    }
    return given | {"scale": 0.25, "U": f32}, {"state": after, "y": y}


@case(f16, [(1, 300), (49, 100)])
def linear_gelu(d, M, N):
    x, weight, bias = d(2, M, 70), d(N, 70, scale=0.2), d(N)
    h = (x[:, :, None] * weight).sum(-1) + bias
    return {"x": x, "weight": weight, "bias": bias}, {"y": h / 2 * (1 + np.vectorize(math.erf)(h / 2**0.5))}


@case(bf16, [(1, 300), (49, 100)])
def linear_w8a8(d, M, N):
    x, weight, bias = d.i8(M, 70), d.i8(N, 70), d(N)
    x_scale, weight_scale = d(M, scale=0.01, dtype=f32), d(N, scale=0.01)
    given = {"x": x, "x_scale": x_scale, "weight": weight, "weight_scale": weight_scale, "bias": bias}
    return given, {"y": (x * x_scale[:, None]) @ (weight * weight_scale[:, None]).T + bias}


@case(f16, [(1, 300), (49, 100), (300, 7)])
def linear_w8a16(d, M, N):
    x, weight, scale, zero, bias = d(M, 384), d.i8(384, N), d(3, N, scale=0.01), d.i8(3, N), d(N)
    group = np.arange(384) // 128
    given = {"x": x, "weight": weight, "scale": scale, "zero": zero, "bias": bias}
    return given, {"y": x @ d.round((weight.astype(int) - zero[group]) * scale[group]) + bias}


@case(None, [(2, 16), (49, 112)])
def grouped_swiglu_quant(d, M, H):
    x, weight, ends = d.i8(M, 80), d.i8(5, 80, 2 * H), ragged(d, M, 5)[1:].astype(np.int64)
    x_scale, weight_scale = d(M, scale=0.01, dtype=f32), d(5, 2 * H, scale=0.01, dtype=f32)
    expected = {"q": np.zeros((M, H)), "scale": np.zeros(M)}
    for row in range(ends[-1]):
        e = np.count_nonzero(ends <= row)
        gate, up = np.split((x[row] * x_scale[row]) @ (weight[e] * weight_scale[e]), 2)
        new = quantised((gate * sigmoid(gate) * up)[None])
        expected["q"][row], expected["scale"][row] = new["q"][0], new["scale"][0]
    stored = np.stack([fractals(each, np.int8(0), width=32) for each in weight])
    return {
        "x": x,
        "x_scale": x_scale,
        "weight": stored,
        "weight_scale": weight_scale,
        "ends": ends,
    }, expected


@case(bf16, [(2, 7), (49, 100)])
def lora(d, M, N):
    """Eighths add exactly, so no rounding tie lies between the two products."""
    x, a, b, y = d.i8(M, 70) // 16 / 8, d.i8(3, 8, 70) // 16 / 8, d(3, N, 8), d(M, N)
    starts, adapter, expected = ragged(d, M, 6), np.array([2, -1, 0, 2, 1, 0]), y.copy()
    for chosen, start, end in zip(adapter, starts, starts[1:], strict=False):
        for row in range(start, end if chosen >= 0 else start):
            expected[row] += b[chosen] @ d.round(a[chosen] @ x[row] / 2)
    return {"x": x, "a": a, "b": b, "starts": starts, "adapter": adapter, "y": y, "scale": 0.5}, {
        "y": expected
    }


def assert_close(got, expected, name, floor):
    """Within the promised 1e-5 of the row's magnitude, and the rounding of the store."""
    expected = np.asarray(expected, np.float64)
    assert got.shape == expected.shape, name
    if (infinite := np.isinf(expected)).any():
        np.testing.assert_array_equal(got[infinite].astype(np.float64), expected[infinite], name)
        got, expected = np.where(infinite, np.zeros_like(got), got), np.where(infinite, 0, expected)
    if got.dtype.kind in "ib":
        allowed = 0.5 + 127e-5
    else:
        magnitude = np.abs(expected).max(-1, keepdims=True)
        half_step = (
            np.maximum(np.abs(expected), float(finfo(got.dtype).tiny)) * float(finfo(got.dtype).eps) / 2
        )
        allowed = 1e-5 * magnitude + floor + half_step
    wrong = ~(np.abs(got.astype(np.float64) - expected) <= allowed)
    assert not wrong.any(), f"{name}{np.argwhere(wrong)[0]} is {got[wrong][0]}, not {expected[wrong][0]}"


def test_every_example_has_a_formula():
    assert sorted(CASES) == sorted(kernels())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_example(name, backend):
    function, T, shapes = CASES[name]
    floor = 1e-6 if name.endswith("gelu") else 0  # the absolute part of its stated accuracy
    for M, N in shapes:
        given, expected = function(Data(T), M, N)
        results = run(name, backend, **given, **({"T": T} if T else {}))
        assert results.keys() == expected.keys()
        for output, result in results.items():
            assert_close(result, expected[output], f"at {M} x {N}, {output}", floor)


def test_a_long_row_of_capped_logits_is_read_twice():
    kernel, rows, length = kernels()["capped_cross_entropy"], 4096, 152064
    (launch,) = kernel.profile(T="f32", smoothing=0.125, z_scale=2**-10, M=rows, V=length).launches
    assert round((launch.memory.hbm_read + launch.memory.l2_hits) / (4 * rows * length), 2) == 2
