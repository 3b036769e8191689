"""Random formulas that are rich in what the tensor passes rewrite and in what strains a tolerance."""

UNARY = (  # noqa: SIM905
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt abs sign floor ceil rint trunc tanh erf sigmoid silu "
    "gelu softplus relu f16 bf16 f32 softmax log_softmax layer_norm rms_norm -"
).split()
NUMBERS = (
    "0.0",
    "1.0",
    "-1.0",
    "0.5",
    "2.0",
    "3.0",
    "-0.1",
    "127.0",
    "1e-12",
    "1e30",
    "1e-39",
    "inf",
    "nan",
    "s",
)
FLOAT_FORMS = (
    *[f"{name}(F)" for name in UNARY],
    *["(F + F)", "(F - F)", "(F * F)", "(F / F)", "(F * C)", "(F / C)", "(F + C)", "(C - F)", "(C / F)"] * 2,
    *["(F / R)", "(F - R)", "(F * R)", "(F / sqrt(R))", "(F / maximum(R, C))"] * 2,
    *["(F * C * C)", "(F - F * C)"] * 2,
    *[f"(F ** {power})" for power in ("F", "C", 2, 3, -2, 0.5, -0.5, 1.7, 65, 100)],
    "(C ** F)", "maximum(F, F)", "minimum(F, C)", "clamp(F, C, C)", "where(B, F, F)", "where(B, C, F)",
    "(F * sigmoid(F))", "(F * (1 / F))", "(F * rsqrt(F))", "(F * (1 / (1 + exp(F))))", "tanh(softplus(F))",
    "tanh(log1p(exp(F)))", "tanh(log(1 + exp(F)))", "(0.5 * F * (1 + tanh(F)))", "(1 + tanh(F))",
    "(0.5 * x * (1 + erf(x / sqrt(2))))", "gelu(F, approximate=true)", "log_softmax(F, base=10)", "f32(I)",
    "f32(B)", "dropout(F, B, 0.7)", "(F + exp(where(s > 0, s, 2.5)))",
)  # fmt: skip
FORMS = {
    "F": FLOAT_FORMS,
    "R": [f"{name}(F, axis=-1, keepdims=true)" for name in ("sum", "max", "min", "mean", "var", "logsumexp")],
    "B": [
        "(F < F)", "(F >= C)", "(F == F)", "(F != F)", "isnan(F)", "(~B)", "(B & B)", "(B | B)", "(I < I)",
        "(I >= I)", "(I > 3)", "(I <= I)", "(I != 0)", "(I == I)", "where(B, B, B)", "bool(F)",
        "(B & any(B, axis=-1, keepdims=true))", "(B | all(B, axis=0, keepdims=true))",
    ],
    "I": [
        "i32(F)", "i8(F)", "u8(rint(F))", "i16(trunc(F))", "i8(clamp(rint(F), -128, 127))", "u8(relu(F))",
        "i8(rint(clamp(F, -127, 127)))", "(I + I)", "(I - I * 3)", "(I * I)", "(-I)", "abs(I)", "sign(I)",
        "(I & I)", "(~I)", "where(B, I, I)", "i8(I)", "maximum(I, I)", "i32(B)", "relu(I)",
        *[f"(I - {name}(I, axis=-1, keepdims=true))" for name in ("max", "min", "sum", "argmax")],
        "(I + argmax(F, axis=-1, keepdims=true))",
    ],
}  # fmt: skip
LEAVES = {"F": ("x", "x", "w", "h"), "I": ("n", "b"), "B": ("(x > 0)", "(b != 0)"), "C": NUMBERS}
INPUTS = "x: f32[M, N], w: bf16[M, N], h: f16[M, N], n: i32[M, N], b: i8[M, N], s: f32 = 0.3"


def formula(random, depth, kind="F"):
    if kind == "C" or (depth <= 0 and kind != "R"):
        return random.choice(LEAVES[kind])
    form = random.choice(FORMS[kind])
    return "".join(formula(random, depth - random.choice((1, 1, 2)), c) if c.isupper() else c for c in form)
