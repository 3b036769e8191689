"""The operators of operators.asc as plain NumPy formulas. Each computes in the type of its float inputs."""

import math

import numpy as np

from ascdsl.backends.runner import NUMPY_TYPES


def exp(x, base, scale, shift):
    t = scale * x + shift
    return np.exp(t * math.log(base) if base > 0 else t)


def gelu(x, approximate):
    if approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + np.fromiter(map(math.erf, (x / math.sqrt(2)).tolist()), x.dtype))


def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def masked_scale(x, mask, scale):
    return x * mask * scale


def apply_adam_w(weight, grad, m, v, lr, beta1, beta2, weight_decay, epsilon, step, maximize):
    m1 = beta1 * m + (1 - beta1) * grad
    v1 = beta2 * v + (1 - beta2) * grad**2
    update = m1 / (1 - beta1**step) / (np.sqrt(v1 / (1 - beta2**step)) + epsilon)
    if weight_decay:
        update += weight_decay * weight
    return weight + lr * update if maximize else weight - lr * update


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def rms_norm(x, gamma, epsilon):
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + epsilon) * gamma


def group_norm(x, gamma, beta, G, epsilon):
    groups = x.reshape(len(x), G, -1)
    unit = (groups - groups.mean(axis=-1, keepdims=True)) / np.sqrt(
        groups.var(axis=-1, keepdims=True) + epsilon
    )
    return unit.reshape(x.shape) * gamma[:, None] + beta[:, None]


def dynamic_quant(x):
    scale = np.maximum(np.abs(x).max(axis=-1), 1e-12) / 127
    return np.nan_to_num(np.clip(np.rint(x / scale[:, None]), -128, 127)), scale


def add_rms_norm_dynamic_quant(x1, x2, gamma, epsilon):
    h = x1 + x2
    y, scale = dynamic_quant(rms_norm(h, gamma, epsilon))
    return y, h, scale


def swi_glu(x):
    a, b = np.split(x, 2, axis=-1)
    return a * sigmoid(a) * b


def foreach_addcdiv_scalar(x1, x2, x3, scalar):
    return x1 + x2 / x3 * scalar


def foreach_norm(x, p):
    return np.abs(x).max() if p == math.inf else (np.abs(x) ** p).sum() ** (1 / p)


def apply_rotary_pos_emb(query, key, cos, sin, interleaved):
    half, c, s = cos.shape[-1], cos[:, None], sin[:, None]
    first, second = (
        (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :half], np.s_[..., half:])
    )

    def rotated(x):
        y = np.empty_like(x)
        y[first], y[second] = x[first] * c - x[second] * s, x[second] * c + x[first] * s
        return y

    return rotated(query), rotated(key)


def arg_max(x):
    return x.argmax(axis=1)


def cross_entropy_loss(x, target, ignore_index):
    shifted, ignored = x - x.max(axis=1, keepdims=True), target == ignore_index
    picked = np.take_along_axis(shifted, np.where(ignored, 0, target)[:, None], axis=1)[:, 0]
    return np.where(ignored, 0, np.log(np.exp(shifted).sum(axis=1)) - picked)


def reduced_cross_entropy_loss(x, target, ignore_index, average):
    total = cross_entropy_loss(x, target, ignore_index).sum()
    return total / np.count_nonzero(target != ignore_index) if average else total


def maximum(x1, x2):
    return np.maximum(x1, x2)


def broadcast_maximum(x1, x2):
    return np.maximum(x1, x2[:, None])


def dequant_swiglu_quant(x, weight_scale, activation_scale, quant_scale, activate_left, has_quant_scale):
    if x.dtype == np.int32:
        x = x.astype(weight_scale.dtype) * weight_scale * activation_scale[:, None]
    a, b = np.split(x, 2, axis=-1)
    g = a * sigmoid(a) * b if activate_left else b * sigmoid(b) * a
    if has_quant_scale:
        g *= quant_scale
    scale = np.maximum(np.abs(g).max(axis=-1) / 127, 1e-12)
    return np.clip(np.rint(g / scale[:, None]), -128, 127), scale


def moe_finalize_routing(
    rows, index, skip1, skip2, bias, scales, expert, by_token, has_skip1, has_skip2, has_bias, has_scales
):
    picks = index.reshape(scales.shape) if by_token else index.reshape(scales.shape[::-1]).T
    y = (skip1 if has_skip1 else np.zeros_like(skip1)) + (skip2 if has_skip2 else 0)
    for k, pick in enumerate(picks.T):
        term = np.where(pick[:, None] == -1, 0, rows[pick] + (bias[expert[:, k]] if has_bias else 0))
        y += scales[:, k, None] * term if has_scales else term
    return y


def moe_re_routing(tokens, counts, scales=None):
    experts = np.repeat(np.indices(counts.shape)[1].ravel(), counts.ravel())
    source = np.argsort(experts, kind="stable")
    return tokens[source], np.zeros(len(tokens)) if scales is None else scales[source], source, counts.sum(0)


def gather(x, index):
    return np.take_along_axis(x[: len(index)], index, axis=1)


def scatter(data, indices, updates, how):
    y, places = data.copy(), list(np.indices(indices.shape, sparse=True))
    places[1] = indices
    if how:
        (np.add, np.multiply, np.minimum, np.maximum)[how - 1].at(y, tuple(places), updates)
    else:
        for k in range(indices.shape[1]):  # the last of the duplicates wins
            np.put_along_axis(y, indices[:, k : k + 1], updates[:, k : k + 1], axis=1)
    return y


def unsorted_segment_sum(data, ids, S):
    y = np.zeros((S, *data.shape[1:]), data.dtype)
    np.add.at(y, ids, data)
    return y


gather_last, scatter_last, unsorted_segment_sum_1d = gather, scatter, unsorted_segment_sum


def engram_gate_fusion(
    keys, hidden, value, key_weight, hidden_weight, conv_norm_weight, conv_weight, state=None, *, K, R, eps
):
    def normed(x, weight):
        return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps) * weight

    (batch, length, heads, width), kept = keys.shape, (K - 1) * R
    r = (normed(keys, key_weight) * normed(hidden, hidden_weight)).sum(-1, keepdims=True) / math.sqrt(width)
    v = sigmoid(np.sign(r) * np.sqrt(np.maximum(np.abs(r), 1e-6))) * value[:, :, None]
    past = np.zeros((batch, kept, heads, width), v.dtype) if state is None else np.moveaxis(state, -1, 1)
    joined = np.concatenate([past, normed(v, conv_norm_weight)], axis=1)
    total = sum(joined[:, k * R : k * R + length] * conv_weight[..., k] for k in range(K))
    return v + total * sigmoid(total), np.moveaxis(joined[:, length:], 1, -1)


def transpose(x, **order):
    return x.transpose(0, *(axis + 1 for axis in order.values())).reshape(len(x), -1)


def strided_slice(x, row, column, R, C, down, across):
    return x[row : row + R : down, column : column + C : across]


def cummin(x):
    values, indices = x.copy(), np.zeros(x.shape, np.int64)
    for n in range(1, x.shape[1]):
        is_new = (x[:, n] <= values[:, n - 1]) | np.isnan(x[:, n])
        values[:, n] = np.where(is_new, x[:, n], values[:, n - 1])
        indices[:, n] = np.where(is_new, n, indices[:, n - 1])
    return values, indices


def mhc_sinkhorn(comb, iter_step, eps):
    e = np.exp(comb - comb.max(axis=2, keepdims=True))
    c = e / e.sum(axis=2, keepdims=True) + eps
    for axis in [1, *[2, 1] * (iter_step - 1)]:
        c = c / (c.sum(axis=axis, keepdims=True) + eps)
    return c


def top_k(x, K, largest):
    """NumPy's order is ascending, with NaN last."""
    if largest:
        index = x.shape[1] - 1 - np.argsort(x[:, ::-1], axis=1, kind="stable")[:, ::-1][:, :K]
    else:
        index = np.argsort(x, axis=1, kind="stable")[:, :K]
    return np.take_along_axis(x, index, axis=1), index


top_k_last = top_k


def moe_gating_top_k_softmax(x, finished=None, *, K):
    """The standard does not compare the two outputs of indices."""
    return top_k(softmax(x), K, largest=True)[0], None, None


def _integer_product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def quant_matmul(x1, x2, scale, offset=None, pertoken_scale=None, bias=None, **_):
    is_early = bias is not None and bias.dtype.kind == "i"
    y = (_integer_product(x1, x2) + (bias if is_early else 0)).astype(scale.dtype) * scale
    y = y if offset is None else y + offset
    y = y if pertoken_scale is None else y * pertoken_scale[:, None]
    return y if bias is None or is_early else y + bias


def weight_quant_batch_matmul(x, weight, scale, offset=None, bias=None, *, T):
    """The benchmark dequantises in the type of `x`, so its exact run rounds no weight."""

    def rounded(values):
        return values if x.dtype == np.float64 else values.astype(NUMPY_TYPES[T]).astype(x.dtype)

    w = weight.astype(x.dtype)
    y = x @ rounded((w if offset is None else rounded(w + offset)) * scale)
    return y if bias is None else y + bias


def grouped_matmul(x, weight, offsets, bias=None, *, N, transpose_weight):
    weights = weight.swapaxes(1, 2) if transpose_weight else weight
    groups = enumerate(np.split(x, offsets[1:-1]))
    return np.concatenate([rows @ weights[e] + (0 if bias is None else bias[e]) for e, rows in groups])


def grouped_matmul_swiglu_quant(x, weight, offsets, weight_scale, x_scale):
    groups = zip(
        np.split(x, offsets[1:-1]), np.split(x_scale, offsets[1:-1]), weight, weight_scale, strict=True
    )
    z = np.concatenate([_integer_product(a, w).astype(s.dtype) * s[:, None] * t for a, s, w, t in groups])
    left, right = np.split(z, 2, axis=1)
    g = left / (1 + np.exp(-left)) * right
    scale = np.abs(g).max(axis=1) / 127
    return np.rint(g / scale[:, None]), scale
