"""The operators of operators.asc as plain NumPy formulas. Each computes in the type of its inputs."""

import math

import numpy as np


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
