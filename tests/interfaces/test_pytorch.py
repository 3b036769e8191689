import os
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

import ascdsl
from ascdsl import AscError
from ascdsl.backends.npu import Launcher

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

SOURCE = """
kernel gate<T: float>(x: T[*B, 2*H]) -> (y: T[*B, H]) { y = silu(x[:, :H]) * x[:, H:] }
kernel add_norm<T: float>(x: T[*B, N], inout residual: T[*B, N], eps: f32 = 1e-6) -> (y: T[*B, N]) {
    residual = residual + x
    y = rms_norm(residual, eps=eps)
}
kernel bump(inout lambda: f32[M, N], inout b: f32[M, N], by: i32 = -1, twice: bool = false) {
    lambda = lambda + by
    b = b + where(twice, 2, 1)
}
kernel summary(x: f32[M, N], K: dim, const sign: f32 = 1) -> (total: f32[], steps: i32[K], big: bool[M, N]) {
    total = sign * sum(x)
    steps = iota(K)
    big = x > 0
}
kernel quantise(x: nz f16[*B, M, N], bias: f16[N], M: dim, N: dim) -> (y: nz i8[*B, M, N], top: f16[*B, M]) {
    y = i8(x + bias)
    top = max(x, axis=-1)
}
kernel write<T: float>(key: T[M, D], slot: i32[M], inout cache: T[S, D], bias: T[D] = None,
        inout seen: T[M, D] = None) -> (y: T[M, D]) {
    if bias != None { y = key + bias } else { y = key }
    cache[slot] = y
    if seen != None { seen = seen + 1 }
}
kernel fill<T: f16 | i8>(inout x: T[N], v: T = 1, n: i64 = 0) { x = v + n % 2 }
kernel moved(x: f32[M, N], i: i64[K], inout sums: f32[N, M]) -> (y: f32[K, M + 1]) {
    rows = transpose(x)[i]
    y = pad(rows[:, ::-1], [[0, 0], [1, 0]])
    sums[i] += rows
}
kernel count_up(inout w: nz i8[M, N]) { w = w + iota(N) }
kernel linear<T: f16 | bf16>(x: T[M, K], w: T[N, K], bias: f32[N]) -> (y: T[M, N]) {
    y = x @ transpose(w) + bias
}
"""


@pytest.fixture(scope="module")
def module():
    return ascdsl.loads(SOURCE)


@pytest.fixture(autouse=True)
def seeded(monkeypatch, tmp_path):
    torch.manual_seed(0)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))


def gate(x):
    a, b = x.float().chunk(2, -1)
    return (torch.nn.functional.silu(a) * b).to(x.dtype)


def norm(h):
    return torch.nn.functional.rms_norm(h.float(), h.shape[-1:], eps=1e-6).to(h.dtype)


class TorchNpu:
    """A stand-in for the module, on CPU tensors. An NZ one has the matrix's shape over its fractals."""

    def __init__(self):
        self.launches, self.nz = [], {}  # the second by the address of the storage
        self.npu = SimpleNamespace(
            device=nullcontext,
            current_stream=lambda: SimpleNamespace(npu_stream=0x57EA),
            get_device_name=lambda device: os.getenv("ACL_CARD", "Ascend910B2"),
        )
        self._C = SimpleNamespace(_tensor_construct_from_storage=lambda storage: self.nz[storage.data_ptr()])

    def get_npu_format(self, tensor):
        return 29 if tensor.untyped_storage().data_ptr() in self.nz else 2

    def empty_with_format(self, shape, dtype, device, acl_format):
        assert acl_format == 29
        return self.as_nz(torch.ones(shape, dtype=dtype))

    def as_nz(self, matrix):
        storage = fractals(matrix).flatten()
        self.nz[storage.data_ptr()] = storage[: matrix.numel()].view(matrix.shape)
        return self.nz[storage.data_ptr()]


def fractals(matrix):
    width = 32 // min(matrix.element_size(), 2)
    rows, columns = matrix.shape[-2:]
    padded = torch.nn.functional.pad(matrix, (0, -columns % width, 0, -rows % 16))
    return torch.stack([strip.unflatten(-2, (-1, 16)) for strip in padded.split(width, -1)], -4)


def storage_of(tensor):
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())


@pytest.fixture(params=["host", "npu stand-in"])
def device_path(request, monkeypatch):
    """The second sends CPU tensors down the NPU's path, to the real launcher on a stand-in for CANN."""
    if request.param == "host":
        return None
    from ascdsl.pytorch import devices

    request.getfixturevalue("cann")
    stand_in = TorchNpu()
    real_launch = Launcher.launch

    def launch(self, numbers, pointers, workspace, stream):
        stand_in.launches.append((pointers, stream))
        real_launch(self, numbers, pointers, workspace, 0)

    monkeypatch.setattr(Launcher, "launch", launch)
    monkeypatch.setitem(sys.modules, "torch_npu", stand_in)
    monkeypatch.setitem(devices.DEVICES, "cpu", devices.launch_on_npu)
    return stand_in


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_each_type_and_layout(module, dtype):
    x = torch.randn(2, 12, 6).to(dtype)
    for view in (x, x.transpose(1, 2), x[1, ::2, 1:5], x[0, 0], x[:, :0], x[:1].expand(3, 12, 6)):
        torch.testing.assert_close(module["gate"].torch()(view), gate(view))


def test_a_strided_cache_is_updated_where_it_lies(module, device_path, monkeypatch):
    both, fused = torch.zeros(64, 2, 16, dtype=torch.bfloat16), torch.randn(2, 48).bfloat16()
    key, slot, cache = fused[:, 16:32], torch.tensor([5, 60], dtype=torch.int32), both[:, 1]
    for copying in ("clone", "contiguous", "copy_"):
        monkeypatch.setattr(torch.Tensor, copying, None)
    module["write"].torch()(key, slot, cache)
    monkeypatch.undo()
    assert torch.equal(cache[[5, 60]], key) and both.count_nonzero() == 32
    if device_path:
        pointers, _ = device_path.launches[-1]
        assert (pointers["key"], pointers["cache"]) == (key.data_ptr(), cache.data_ptr())


def test_views_and_indices_mean_what_pytorchs_do(module):
    x, i, sums = torch.randn(5, 7), torch.tensor([6, 0, 6, 2]), torch.randn(7, 5)
    expected = sums.index_add(0, i, x.T[i])
    assert torch.equal(module["moved"].torch()(x, i, sums), torch.nn.functional.pad(x.T[i].flip(1), (1, 0)))
    torch.testing.assert_close(sums, expected)


def test_a_matrix_product(module, device_path):
    x, w, bias = (torch.randint(-8, 9, shape).float() for shape in ((5, 40), (40, 24), (24,)))
    y = module["linear"].torch()(x.bfloat16(), w.bfloat16().T, bias)
    assert torch.equal(y, (x @ w + bias).bfloat16())  # the sums are exact
    assert device_path is None or len(device_path.launches) == 1


def test_optional_tensors_eagerly_and_compiled(module):
    write = module["write"].torch()
    assert "Tensor? bias=None, Tensor(a1!)? seen=None" in str(write._opoverload._schema)
    assert "bias" not in str(module["write"].torch(bias=None)._opoverload._schema)
    key, slot, bias = torch.randn(2, 8), torch.tensor([3, 0], dtype=torch.int32), torch.randn(8)
    torch.library.opcheck(write, (key, slot, torch.zeros(4, 8), None, torch.zeros(2, 8)))

    def step(cache, bias, seen):
        return write(key, slot, cache[:, 8:], bias, seen) + write(key, slot, cache[:, :8])

    for call in (step, torch.compile(step, fullgraph=True, backend="aot_eager")):
        cache, seen = torch.zeros(4, 16), torch.zeros(2, 8)
        assert torch.equal(call(cache, None, None), key + key)
        assert torch.equal(call(cache, bias, seen), key + bias + key)
        assert torch.equal(cache[[3, 0]], torch.cat([key, key + bias], 1)) and seen.all()


def test_a_scalar_takes_the_type_of_the_tensors(module):
    fill, halves, whole = module["fill"].torch(), torch.zeros(3).half(), torch.zeros(3, dtype=torch.int8)
    fill(halves, 0.5, 2**40 + 1)
    fill(whole)
    assert (halves.tolist(), whole.tolist()) == ([1.5] * 3, [1] * 3)
    with pytest.raises(AscError, match="'v' must be an integer that fits i8"):
        fill(whole, 0.5)


def test_a_strided_inout_and_an_input_that_overlaps_it(module, device_path):
    add_norm = module["add_norm"].torch()
    whole = torch.randn(6, 16)
    before = whole.clone()
    torch.testing.assert_close(
        add_norm(whole[:, 1::2], whole[:, ::2]), norm(before[:, 1::2] + before[:, ::2])
    )
    torch.testing.assert_close(whole[:, ::2], before[:, 1::2] + before[:, ::2])
    torch.testing.assert_close(whole[:, 1::2], before[:, 1::2])
    whole = torch.randn(600, 512)
    before = whole.clone()
    add_norm(whole[:-1], whole[1:])
    torch.testing.assert_close(whole[1:], before[:-1] + before[1:])


def test_scalars_dims_constants_and_a_workspace(module, device_path):
    x = torch.randint(-5, 6, (300, 1000)).float()
    torch.testing.assert_close(
        module["summary"].torch(sign=-1)(x, 3), (-x.sum(), torch.arange(3).int(), x > 0)
    )


def test_defaults_and_a_parameter_named_as_a_keyword(module):
    pair = torch.zeros(2, 4)
    assert module["bump"].torch()(lambda_=pair[:, :2], b=pair[:, 2:], twice=True) is None
    assert pair.tolist() == [[-1, -1, 2, 2]] * 2


@pytest.mark.parametrize("device_path", ["npu stand-in"], indirect=True)
def test_npu_tensors_launch_where_they_lie_on_the_current_stream(module, device_path):
    x, residual = torch.randn(4, 32), torch.randn(4, 32)
    y = module["add_norm"].torch()(x, residual)
    pointers = {"x": x.data_ptr(), "residual": residual.data_ptr(), "y": y.data_ptr()}
    assert device_path.launches == [(pointers, 0x57EA)]
    device_path.get_npu_format = lambda tensor: 29
    with pytest.raises(AscError, match="'x' is in a private format"):
        module["add_norm"].torch()(x, residual)


@pytest.mark.parametrize("device_path", ["npu stand-in"], indirect=True)
def test_the_card_chooses_the_chip_and_a_failed_launch_raises(module, device_path, monkeypatch):
    monkeypatch.setenv("ACL_CARD", "Ascend910B3")  # which the default chip's launcher would refuse
    x = torch.randn(4, 32)
    torch.testing.assert_close(module["gate"].torch()(x), gate(x))
    with pytest.raises(AscError, match="is for the Ascend910B2, but the card is an Ascend910B3"):
        ascdsl.loads(SOURCE, soc="910b2")["gate"].torch()(x)
    monkeypatch.setenv("ACL_FAIL", "launch")
    with pytest.raises(AscError, match="'gate' failed on npu: the launch failed: as the test asked"):
        module["gate"].torch()(x)


@pytest.mark.parametrize("device_path", ["npu stand-in"], indirect=True)
def test_nz_parameters_take_and_give_torch_npus_own_tensors(module, device_path):
    quantise = module["quantise"].torch()
    x, bias = torch.randint(-50, -1, (2, 3, 20, 40)).half(), torch.arange(40).half()
    y, top = quantise(device_path.as_nz(x), bias, 20, 40)
    assert y.shape == x.shape and device_path.get_npu_format(y) == 29
    assert storage_of(y).equal(fractals((x + bias).char()).flatten()) and top.equal(x.amax(-1))
    assert [out.shape for out in quantise(x.to("meta"), bias.to("meta"), 20, 40)] == [y.shape, top.shape]

    w = device_path.as_nz(torch.zeros(16, 64, dtype=torch.int8))
    module["count_up"].torch()(w)
    assert storage_of(w).equal(fractals(torch.arange(64).char().expand(16, 64)).flatten())


def test_nz_parameters_take_and_give_plain_tensors_of_fractals(module, device_path):
    x, bias = torch.randint(-50, 50, (20, 40)).half(), torch.arange(40).half()
    y, _ = module["quantise"].torch()(fractals(x), bias, 20, 40)
    assert y.shape == (2, 2, 16, 32) and y.equal(fractals((x + bias).char()))
    with pytest.raises(
        AscError, match=r"'x' is nz, (so on the CPU it must hold its fractals|but is not stored as)"
    ):
        module["quantise"].torch()(x, bias, 20, 40)


@pytest.mark.parametrize("device_path", ["npu stand-in"], indirect=True)
def test_a_fractal_nz_tensor_that_would_be_misread_is_refused(module, device_path):
    def zeros(*shape, dtype=torch.int8):
        return device_path.as_nz(torch.zeros(shape, dtype=dtype))

    count_up, quantise, bias = module["count_up"].torch(), module["quantise"].torch(), torch.zeros(16).half()
    for view in (zeros(64, 64)[:32], zeros(64, 64).t(), zeros(64, 64).view(32, 128)):
        with pytest.raises(AscError, match="'w' is a view of a FRACTAL_NZ tensor"):
            count_up(view)
    with pytest.raises(AscError, match="'w' is 20 x 64, but the kernel takes it as 32 x 64"):
        count_up(zeros(20, 64))
    with pytest.raises(AscError, match="'x' is 20 x 16, but the kernel takes it as 21 x 16"):
        quantise(zeros(20, 16, dtype=torch.half), bias, 21, 16)
    with pytest.raises(AscError, match="private format, but has the shape of a plain tensor of fractals"):
        quantise(zeros(1, 1, 16, 16, dtype=torch.half), bias, 16, 16)
    assert not device_path.launches


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("gate", lambda: (torch.randn(2, 3, 8).bfloat16(),)),
        ("add_norm", lambda: (torch.randn(8, 3).t(), torch.randn(3, 8), 1e-3)),
        ("bump", lambda: (torch.randn(3, 8), torch.randn(8, 3).t(), 2)),
        ("summary", lambda: (torch.randn(3, 8), 5)),
        ("moved", lambda: (torch.randn(3, 8), torch.tensor([7, 7]), torch.randn(8, 3))),
    ],
)
def test_opcheck(module, name, arguments):
    assert set(torch.library.opcheck(module[name].torch(), arguments()).values()) == {"SUCCESS"}


def test_a_module_of_two_kernels_compiles_once_for_every_batch(module):
    our_gate, add_norm = module["gate"].torch(), module["add_norm"].torch()

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.up = torch.nn.Linear(16, 32)

        def forward(self, x, residual):
            return add_norm(our_gate(self.up(x)), residual)

    block = Block()
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    with torch.no_grad(), torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (5, 9):
            x, residual = torch.randn(2, rows, 16), torch.randn(2, rows, 16)
            expected = residual + gate(block.up(x))
            torch.testing.assert_close(compiled(x, residual), norm(expected))
            torch.testing.assert_close(residual, expected)


def test_a_second_operator_never_replaces_the_first():
    source = "kernel twin(x: f32[N], const by: f32) -> (y: f32[N]) { y = x * by }"
    twin = ascdsl.loads(source, backend="reference")["twin"]
    double, triple = twin.torch(by=2), twin.torch(by=3)
    x = torch.ones(1)
    assert twin.torch(by=2) is double
    assert [op(x).item() for op in (double, triple, torch.ops.ascdsl.twin)] == [2, 3, 2]
    with pytest.raises(AscError, match="there already is an operator called ascdsl::twin"):
        twin.torch("ascdsl::twin", by=4)
    with pytest.raises(AscError, match="has the form 'library::name'"):
        twin.torch("twin", by=4)


def test_mistakes_are_explained(module):
    x = torch.ones(2, 4)
    with pytest.raises(AscError, match=r"'x' must be f32, but it is torch\.float64"):
        module["gate"].torch()(x.double())
    with pytest.raises(AscError, match="x has extent 4 on axis 1"):
        module["gate"].torch(H=4)(x)
    with pytest.raises(AscError, match="'x' is on cpu, but 'residual' is on meta"):
        module["add_norm"].torch()(x, x.to("meta"))
    with pytest.raises(AscError, match="must not overlap"):
        module["bump"].torch()(x[:, :3], x[:, 1:])


def test_what_is_no_dense_tensor_is_refused(module):
    x = torch.ones(2, 4)
    add_norm = module["add_norm"].torch()
    for arguments, name in [((None, x), "x"), ((x, None), "residual"), ((x.to("meta"), None), "residual")]:
        with pytest.raises(AscError, match=f"'{name}' must be a tensor, not None"):
            add_norm(*arguments)
    ours, pytorchs = (AscError, "'x' must be a dense tensor"), (NotImplementedError, "SparseTensorImpl")
    error, message = ours if torch.__version__ >= "2.6" else pytorchs  # 2.5 refuses it before calling us
    with pytest.raises(error, match=message):
        module["gate"].torch()(x.to_sparse())
