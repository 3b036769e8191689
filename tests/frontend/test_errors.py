"""The text of every mistake in a program."""

import numpy as np
import pytest

import ascdsl
from ascdsl.errors import AscError
from ascdsl.grammar import parse

HEADER = """fn same(v) { return v } fn early(v) { for _ in range(2) { return v } }
fn lost(v) { w = v }
fn loop(v) { return again(v) }
fn again(v) { return loop(v) }
fn peek(v) { return v * eps }
kernel k(x: f32[M, N], h: f16[M, N], i: i32[M], p: i64[M], b: u8[M, 4], inout c: f32[S, N],
 eps: f32, on: bool) -> (y: f32[M, N], q: i8[M, N], flag: bool[]) {
"""


def refusal(source, **bindings):
    with pytest.raises(AscError) as caught:
        program = parse(source, "a.asc")
        program.build(next(iter(program.kernels)), bindings)
    return str(caught.value)


def rows(table):
    return [tuple(part.strip() for part in line.split(" ==> ")) for line in table.strip().splitlines()]


def test_an_error_shows_its_place():
    assert refusal("kernel k(gamma: f32[N]) -> (y: f32[N]) {\n    y = 2 * gama  # scale\n}") == (
        "a.asc:2:13: unknown name 'gama'; did you mean 'gamma'?\n"
        "        y = 2 * gama  # scale\n                ^"
    )


@pytest.mark.parametrize(
    ("statement", "message"),
    rows("""
    y = x + ==> 8:8: expected a value, found the end of the statement
    y = x x ==> 8:7: expected an operator, ',' or the end of the statement, found 'x'
    y = (x ==> 8:5: this '(' is closed by the '}' on line 9
    y = x) ==> this '{' is closed by the ')'
    y = 0 < x < 1 ==> comparisons do not chain
    y = on and on ==> the logical operators are '&', '|' and '~'
    y = on && on ==> the logical operators are
    y = not on ==> the logical operators are
    y = np.exp(x) ==> unexpected '.'; there are no attributes or methods
    y = x * ==> to continue a statement on the next line
    y = x if on else 0 ==> choose between values with where(condition, a, b)
    y = x[:, N // 2:] * x[:, :N // 2] ==> if the division is exact, first require N % 2 == 0
    y = x[:, ::2] * x[:, 1::2] ==> if the division is exact, first require N % 2 == 0
    y = x * [1, 2] ==> not a list of 2 values; stack([...]) makes a tensor of a list
    y = [x, x][2] ==> index 2 is out of range for a list of 2 values
    y = x ^ 2 ==> a power is written '**'
    y = x + \\ ==> to continue a statement on the next line, put it in parentheses
    y = gelu(x, approximate="tanh") ==> there are no strings
    // note ==> comments start with '#'
    for a in x { } ==> a loop runs over range(L) or segments(offsets); pick each part with x[t]
    while on { } ==> a loop is written for t in range(L) { }
    y = range(N) ==> it stands only in a for loop, and iota(N) is a tensor of the same numbers
    for a, t in range(M) { } ==> 8:8: range gives one number on each trip, so the loop takes one name
    for N in range(M) { } ==> 'N' is part of the kernel's signature; give the loop a new name
    for t in range() { } ==> write range(stop), range(start, stop) or range(start, stop, step)
    for t in range(i[0]) { } ==> an argument of range must be computed from scalars and dimensions alone
    for t in range(0, M, 0) { } ==> the step 0 of range must be positive, or a negative constant
    s = 0.0; for t in range(M) { s += x[t] } ==> 8:30: 's' is carried from trip to trip, so it must
    s = 0.0; for t in range(M) { s += x[t] } ==> [], but it becomes [N]; start from broadcast_to(s, [N])
    s = h; for t in range(M) { s = s * 2 } ==> its type, f16, but it becomes f32; start from f32(s), or cast
    s = x; for t in range(M) { s = x, x } ==> must keep its type, f32, but it becomes a list of 2 values
    s = x, x; for t in range(M) { s = x } ==> a loop carries only tensors and numbers, and 's' is a list
    for t in range(M) { s = x }; y = s ==> it belongs to a loop, so to keep it afterwards, give it a value
    for t in range(5) { y = b[:, t] } ==> index t must lie within the extent 4
    for t in range(M) { y = x } ==> the output 'y' would be assigned on every trip; assign it after the loop
    for t in range(M) { y[t // 2] = 0 } ==> the trips do not plainly assign different slices of 'y'
    for t in range(1, M) { y[t] = 0 }; c = 0 ==> the slices assigned to 'y' do not plainly hold each element
    for t in range(1, M) { y[t] = 0 }; c = y[1] ==> a loop has assigned only a part of 'y', so it cannot
    for t in range(M) { for e, r in segments(i) { } } ==> a range loop cannot hold a loop over segments
    for e, r in segments(i) { for t in range(M) { } } ==> a loop over segments cannot hold a range loop
    y = early(x) ==> a loop runs all its trips, so it cannot hold a return
    for a range(3) { } ==> expected ',' or 'in', found 'range'
    if true { } elif false { } ==> write 'else if'
    y = sum(axis=0, x) ==> a positional argument cannot follow a keyword argument
    y = sofmax(x) ==> unknown function 'sofmax'; did you mean 'softmax'?
    y = clip(x, 0, 1) ==> did you mean 'clamp'?
    y = sum(x, keepdims=True) ==> unknown name 'True'; did you mean 'true'?
    y = exp ==> to call the function, write exp(...)
    y = sum(x, keepdim=true) ==> sum(x, axis=, keepdims=) has no parameter 'keepdim'; did you mean 'keepdims'?
    y = softmax(x, dim=1) ==> did you mean 'axis'?
    y = exp(x, x) ==> 8:12: too many arguments for exp(x)
    y = exp(x, x=x) ==> 'x' is given twice
    y = clamp(x, 0) ==> clamp(x, lo, hi) needs an argument for 'hi'
    y = max(x, 0) ==> takes its axis by keyword: max(x, axis=0); to compare two values, use maximum(x, y)
    y = sum(x, 1) ==> sum reduces one tensor, and takes its axis by keyword
    y = x - max(x, axis=1) ==> shapes [M, N] and [M] do not broadcast; reduce with keepdims=true
    y = sum(x, axis=1) ==> shape [M] does not broadcast to [M, N], the shape of 'y'; reduce with keepdims=true
    y = x + i ==> or add an axis with [:, None]
    y = x + c ==> extents match by name, and only a literal 1 stretches
    flag = any(x, keepdims=true) ==> drop keepdims=true
    y = sum(x, axis=2) ==> axis 2 is out of range for a tensor of rank 2
    y = sum(x, axis=(0, -2)) ==> an axis is listed twice
    y = sum(x, axis=M) ==> an axis must be an integer, known when compiling, not a run-time integer
    y = sum(x, keepdims=on) ==> keepdims must be true or false, known when compiling
    y = max(x[:0]) ==> max of an empty axis has no value
    y = x > 0 & x ==> '&', '|' and '~' take bools or integers, not floats
    y = eps % 2 ==> '%' takes integers, not floats
    y = M // 0 ==> the divisor 0 must not be zero
    y = 10 ** 400 ==> this integer is too large, even for a float
    y = i < 3000000000 ==> 3000000000 must fit in i32
    y = x + f16 ==> an operand of '+' must be a tensor or a number, not the type f16
    q = x ==> 'q' is i8, and a float becomes an integer only by a cast: i8(v) truncates and i8(rint(v)) rounds
    flag = sum(i) ==> 'flag' is bool, but the value is i32; compare it
    y = x; y = x ==> 'y' is already assigned on line 8
    y = y ==> the output 'y' is read before it is assigned
    x = x ==> 'x' is an input; use a new name, or declare it 'inout x'
    eps = 1 ==> 'eps' is part of the kernel's signature
    c = 0; y = x; q = 0 ==> 7:53: the output 'flag' is never assigned
    c = 0; y = x; q = 0; flg = on ==> is the local 'flg' a misspelling?
    exp(x) = 1 ==> only a name, or a part of a tensor as in y[:, :H], can be assigned
    u, v = x ==> cannot unpack a tensor of f32 into 2 names
    y = normalize(x, i, i) ==> 'y' is one tensor, but there are 2 values; write y, _ = ...
    v = x; v[:, 0] = 1 ==> only a part of an output or an inout can be assigned
    x[:, 0] = 1 ==> 'x' is an input; use a new name, or declare it 'inout x'
    y[:, :2] = x ==> shape [M, N] does not broadcast to [M, 2], the shape of this slice of 'y'
    y = 0; y[:, 0] = 1 ==> each output is assigned once, whole or in slices
    y[:, 0] = 1; v = y ==> only some slices of 'y' are assigned so far; read within one of those
    c = 0; y[:, :1] = 0; y[:, 2:] = 1 ==> the slices assigned to 'y' do not plainly hold each element once
    c = 0; y[:, :2] = 0; y[:, 1:] = 1 ==> start each where another ends, or declare it inout to keep the rest
    y[i] = x ==> 'y' must be a dense inout tensor with rows
    c[i] = c ==> does not broadcast to [M, N], the rows of 'c' that are indexed
    c[i, 1:] = 0 ==> only the leading axes of what is assigned, as in c[i] or c[i, j]; along another axis, use
    c[i, i, i] += 1 ==> 3 subscripts are too many for shape [S, N]
    c[i] /= 2 ==> at indices that are tensors, use +=, -= or *=, not /=
    c[i] += c ==> does not broadcast to [M, N], the part of 'c' that is indexed
    c[i] += x; c[i] += x ==> 'c' is already assigned on line 8
    y[i] += x ==> must be a dense inout tensor with rows; or assign it scatter(x, index, values, axis=)
    y = x ==> the output 'c' is never assigned; drop 'inout', or write c = c where it keeps its value
    c[x] = x ==> an index must be of an integer type, not a tensor of f32
    return x ==> a kernel does not return
    if on { } ==> 'if' needs a bool that is known when compiling, not a run-time bool
    require x > 0 ==> a requirement must be computed from scalars and dimensions alone
    require N ==> a requirement must be a condition
    require 1 > 2 ==> the kernel requires 1 > 2
    y = lost(x) ==> 2:4: lost ends without a return (in lost, called on line 8)
    y = loop(x) ==> loop calls itself, but a fn is inlined and cannot recurse
    y = peek(x) ==> a fn sees only its own parameters, so pass it as an argument (in peek, called on line 8)
    y = same() ==> same(v) needs an argument for 'v'
    y = x[::0] ==> a slice's step cannot be 0
    y = x[::-N] ==> the run-time step -N must be positive; to go backwards, write [::-1] first
    y = transpose(x, [0, 0]) ==> transpose must list each axis of [M, N] once, as in [1, 0]
    y = transpose(x, 0) ==> transpose takes all the axes in a list, as in [1, 0]; swapaxes(x, a, b) swaps two
    y = swapaxes(x, 0, 2) ==> axis 2 is out of range for a tensor of rank 2
    y = broadcast_to(i, [M, N]) ==> the shape given to broadcast_to; reduce with keepdims=true, or add an axis
    y = pad(x, [1, 1]) ==> pad takes [before, after] for each axis of [M, N], as in [[0, 0], [2, 1]]
    y = pad(x, [[0, 0], [-1, 1]]) ==> the width -1 must not be negative; a slice cuts an axis
    v = pad(i, [[1, 1]], value=0.5) ==> what is padded is i32, and a float becomes an integer only by a cast
    y = x[0, 0, 0] ==> 3 subscripts are too many for shape [M, N]
    y = x[..., ...] ==> only one '...'
    y = x[x > 0] ==> not a tensor of bool; choose by a mask with where(mask, a, b)
    v = c[i, iota(N)] ==> shapes [M] and [N] do not broadcast
    y = take(x, i, axis=2) ==> axis 2 is out of range for a tensor of rank 2
    y = take_along_axis(x, i, axis=1) ==> must have as many axes as [M, N], not [M]; add one with [:, None]
    y = take_along_axis(c, i[:, None], axis=1) ==> shapes [S, 1] and [M, 1] do not broadcast
    y = scatter(x, i[:, None], c, axis=0) ==> [S, N] does not broadcast to [M, N], the shape of the updates
    y = scatter(c, b, 1, axis=1) ==> as the index must match the target on the other axes
    y = scatter(x, b, 1, axis=1, reduce=add) ==> reduce must be sum, prod, max or min, not 'add'
    y = scatter(x, b, 1, axis=1, reduce=2) ==> reduce must be sum, prod, max or min, not a constant integer
    v = scatter(i, i, 0.5, axis=0) ==> the target is i32, and a float becomes an integer only by a cast
    v = scatter(i > 0, i, true, axis=0, reduce=sum) ==> cannot hold a sum; use max for 'or', and min for 'and'
    v = scatter(p, i, 2, axis=0, reduce=prod) ==> whose products cannot be scattered; narrow it with i32(...)
    y = searchsorted(x, h) ==> the table of searchsorted must have one axis, not the shape [M, N]
    y = cumsum(eps) ==> cumsum needs a tensor with at least one axis
    y = cummax(x, axis=(0, 1)) ==> cummax runs along one axis; to run through several, reshape them first
    y = sort(sum(x)) ==> the first argument of sort needs at least one axis
    y, _ = topk(b, 5) ==> topk cannot take 5 elements from an axis of 4
    y, _ = topk(x, i) ==> take the most that any row needs, as a dim K, and mask the rest with iota(K) < k
    y = x[:, :N / 2] ==> a slice bound must be an integer, not a run-time float; '//' divides integers
    y = b[:, 4] ==> index 4 must lie within the extent 4
    y = x[None, None, None, None, None, None, None] ==> a tensor of rank 9 passes the limit of 8 axes
    y = reshape(x, [M, S]) ==> cannot reshape [M, N] to [M, S]: the sizes differ
    y = reshape(x, M * N) ==> the new shape must be a list in []
    y = reshape(x, [-1, -1]) ==> only one extent can be -1
    y = reshape(x, [-2, N]) ==> the extent -2 must not be negative
    y = concat([]) ==> concat needs at least one part
    y = concat([x, c], axis=1) ==> concat along axis 1 cannot join [M, N] and [S, N]
    y = stack([x, c]) ==> stack needs equal shapes, not [M, N] and [S, N]
    y = iota(2 ** 31) ==> iota is i32, so 2147483648 must fit in i32
    y = argmax(iota(2 ** 31 - 1)) ==> argmax takes at most 2,130,706,432 elements
    y = take(1, i) ==> the table of take needs at least one axis
    y = take(b, i, fill=0.5) ==> the table is u8, and a float becomes an integer only by a cast
    y = softmax(eps) ==> softmax needs a tensor with at least one axis
    y = softmax(x, axis=()) ==> a softmax needs at least one axis
    y = log_softmax(x, base=1) ==> the base of a logarithm must be positive, and not 1
    y = rms_norm(x, eps=x) ==> eps must be computed from scalars and dimensions alone, not a tensor of f32
    y = layer_norm(x, gamma=c) ==> shape [S, N] does not broadcast to [M, N], as gamma must
    y, _ = normalize(x, x[0], i) ==> one mean for each row
    y, _ = adjust_softmax_res(x, i, 0, 0) ==> max must be of a float type, not i32
    y, _ = adjust_softmax_res(x, x, 0, 0) ==> max must be [M], [M, 1], [M, 8] or [M, 16], not [M, N]
    y, _ = adjust_softmax_res(x, h[:, 0], 0xFF7FFFFF, 0) ==> must be a 16-bit pattern, not 0xFF7FFFFF
    y, _ = adjust_softmax_res(x, x[:, 0], 0xFBFF, 0) ==> not 0xFBFF; the lowest finite f32 is 0xFF7FFFFF
    y = dropout(x, x, 0.5) ==> the mask must be bool or u8
    y = dropout(x, b, 0.5) ==> a padded mask is mask[..., :N], and a bit mask is unpack_bits(mask, N)
    y = dropout(x, x > 0, 0) ==> keep_prob must be in (0, 1]
    y = unpack_bits(p, N) ==> unpack_bits takes a tensor of u8 or i32
    y = unpack_bits(i32(b), 129) ==> a mask row of 4 words must hold 129 bits
    y = zeros(M) ==> shape must be a list in []
    y = unpack_bits(b, 33) ==> a mask row of 4 bytes must hold 33 bits
    q = sub_relu_cast(x, x, i8) ==> sub_relu_cast converts f32 to f16, f16 to i8 or i16 to i8, not f32 to i8
    q = sub_relu_cast(x, h, f16) ==> not f32 and f16 to f16
    q = sub_relu_cast(h, h, 8) ==> dtype must be an element type
    """),
)
def test_statement(statement, message):
    assert message in refusal(f"{HEADER}{statement}\n}}")


@pytest.mark.parametrize(
    ("value", "message"),
    rows("""
    h @ w ==> the operands of '@' must have one type, of f16, bf16, f32 or i8, not f16 and f32; cast the right
    (h * 2) @ f16(w) ==> cast the left one with f16(), as arithmetic on 16-bit floats gives f32
    h @ bf16(w) ==> not f16 and bf16; cast the right one with f16()
    x @ i8(w) ==> not f32 and i8; cast the right one with f32()
    (x > 0) @ (w > 0) ==> not bool and bool; cast both with i8()
    u8(x) @ i8(w) ==> not u8 and i8; cast both with f16(), which holds every byte exactly
    (i8(x) - 1) @ i8(w) ==> cast the left one with i8() if the values fit, or else both with f32()
    i64(x) @ i32(w) ==> not i64 and i32; cast both with i8() if the values fit
    x @ 2 ==> '@' multiplies two tensors, not a constant integer; to scale by a number, use '*'
    None @ x ==> '@' multiplies two tensors, not None
    x @ sum(w) ==> '@' takes tensors with at least one axis; to scale by a number, use '*'
    x @ x ==> in [M, N] @ [M, N], the summed axes N and M differ; to sum along the last axis of both
    w @ t[0, 0] ==> in [N, K] @ [N], the summed axes K and N differ; to sum along the rows of the left one
    w @ x ==> the summed axes K and M differ; if they are always equal, first require K == M
    x[:, :3] @ w[:4] ==> the summed axes 3 and 4 differ; slice or pad one of them
    t @ stack([w, w]) ==> in [B, M, N] @ [2, N, K], the batches [B] and [2] do not broadcast; they are matched
    i8(x[0, :131072]) @ i8(w[:131072]) ==> sums at most 131,071 terms, or i32 might overflow; add up
    x; v @= w ==> '@' stands only between two operands, as in a = a @ b
    x @ w.T ==> there are no attributes or methods: write exp(x) or transpose(x)
    matmul(x, w) ==> unknown function 'matmul'; write a matrix product as a @ b
    dot(x, w) ==> write a matrix product as a @ b
    linear(x, w) ==> write x @ transpose(weight) + bias
    outer(x[0], w[0]) ==> write a[:, None] * b
    tensordot(x, w) ==> write such a product as einsum("mk,nk->mn", a, b)
    einsum("mn->m", x) ==> einsum takes an equation and two operands, as in einsum("mk,kn->mn", a, b)
    einsum("mn,nk,jk->mj", x, w, w) ==> einsum takes an equation and two operands
    einsum("mn,nk,jk->mj", x, w) ==> einsum takes an equation and two operands
    einsum(x, w, "mn,nk->mk") ==> einsum takes an equation and two operands
    einsum('mn,nk->mk', x, w) ==> use double quotes
    einsum("mn,nk->mk, x, w) ==> unexpected '"'; it is never closed on its line
    "mn,nk->mk" ==> there are no strings but an import's "path" and einsum's "equation"
    exp("mn") ==> must be a tensor or a number, not a string
    einsum("mn,nk", x, w) ==> the equation must name the result's axes after '->', as in "mk,kn->mn"
    einsum("m1,1k->mk", x, w) ==> each axis of an equation is one letter
    einsum("m...,nk->mk", x, w) ==> '...' stands only in front of a term
    einsum("mn,nk->mk", h, w) ==> the operands of einsum must have one type
    einsum("mn,->mn", x, 2) ==> einsum multiplies two tensors, not a constant integer
    einsum("mn,nk->mk", t, w) ==> 'mn' does not fit an operand of 3 axes; write one letter for each, or '...'
    einsum("...mn,nk->mk", x[0], w) ==> '...mn' does not fit an operand of 1 axis
    einsum("...mn,nk->mk", t, w) ==> the result must keep the axes of '...'; write '...mk'
    einsum("mn,kn->mk", x, w) ==> the axis 'n' is both N and K; if they are always equal, first require N == K
    einsum("mn,nk->mk", x[:, :1], w) ==> the axis 'n' is both 1 and N; a summed axis never stretches
    einsum("...n,...k->...nk", x, w) ==> the axis of '...' is both M and N
    einsum("mn,nk->mm", x, w) ==> 'mm' repeats an axis; einsum takes no diagonals
    einsum("mn,nk->mj", x, w) ==> the axis 'j' stands only once in the equation; no operand has it
    einsum("mn,nk->m", x, w) ==> the axis 'k' stands only once in the equation; to sum along it in one operand
    """),
)
def test_product(value, message):
    header = "kernel k(x: f32[M, N], h: f16[M, N], w: f32[N, K], t: f32[B, M, N]) -> (y: f32[]) {"
    assert message in refusal(f"{header}\nv = {value}\n}}")


def test_the_requirement_that_a_product_asks_for_mends_it():
    source = "kernel k(a: f32[K], b: f32[L]) -> (y: f32[]) { require K == L; y = a @ b }"
    assert ascdsl.loads(source, "reference")["k"](np.float32([1, 2]), np.float32([3, 4])) == 11


@pytest.mark.parametrize(
    ("source", "message"),
    rows("""
    # nothing ==> a.asc: there is no kernel here
    def k(x) { } ==> a definition starts with 'kernel' or 'fn'
    kernel k(inout x: f32[N]) { x = 1 ==> this '{' is never closed
    kernel k(inout x: f32[N]) { x = 1 } } ==> this '}' closes nothing
    kernel k(inout x: f32[N]) ==> expected '{', found the end of the file
    kernel k(x) { } ==> expected a name or ':', found ')'
    kernel k(x: distinct f32[N]) { } ==> only an input of i32 or i64 can be distinct
    kernel k(inout if: f32[N]) { } ==> 'if' is a reserved word
    kernel k(x: f32[N]) { } ==> k has no result
    kernel k(inout x: f32[N]) { } kernel k(inout x: f32[N]) { } ==> 'k' is already declared on line 1
    kernel k(x: f32[N]) -> (x: f32[N]) { } ==> 'x' is already declared
    kernel k(inout _: f32[N]) { } ==> '_' drops a value
    fn f16(x) { return x } kernel k(inout x: f32[N]) { } ==> 'f16' is a type, and cannot name a fn
    kernel k<f32: f16>(inout x: f32[N]) { } ==> 'f32' is a type, and cannot name a type variable
    kernel k<T: half>(inout x: T[N]) { } ==> unknown type 'half'; did you mean 'f16'?
    kernel k(inout x: T[N]) { } ==> declare a type variable after the kernel's name, as in <T: float>
    kernel k(inout x: double[N]) { } ==> the types are f16, bf16, f32, i8
    kernel k(out x: f32[N]) { } ==> expected 'inout' or 'const' before a parameter's name, found 'out'
    kernel k(x: inout f32[N]) { } ==> 'inout' goes before the parameter's name
    kernel k(inout x: zn f32[M, N]) { } ==> unknown layout 'zn'
    kernel k(inout x: nz f32[16, 16]) { x[:8] = 0 } ==> 'x' is stored as nz, so assign all of it
    kernel k(inout x: nz f32[N]) { } ==> an nz tensor's shape ends in its rows and columns
    kernel k() -> (inout x: f32[4]) { } ==> an output cannot be inout
    kernel k() -> (y: f32) { } ==> 'y' must be a tensor; one that holds a single value is f32[]
    kernel k(s: half) -> (y: f32[]) { } ==> unknown type 'half'; did you mean 'f16'?
    kernel k<T: f16 | u8>(s: T = -1) -> (y: T[]) { } ==> the default of 's' must be an integer from 0 to 255
    kernel k(const x: f32[4]) -> (y: f32[]) { } ==> only a scalar can be const
    kernel k(n: i32 = 0.5) -> (y: f32[]) { } ==> the default of 'n' must be a 32-bit integer
    kernel k(inout x: f32[*A, *B]) { } ==> a shape has at most one pack
    kernel k(x: f32[B]) -> (y: f32[*B]) { } ==> the pack *B must take its axes from a pack in an input's shape
    kernel k(n: i32) -> (y: f32[n]) { } ==> 'n' cannot be part of a shape
    kernel k(x: f32[N]) -> (y: f32[K]) { y = 0 } ==> 1:32: the extent 'K' does not follow from the inputs'
    kernel k(x: f32[rows]) -> (y: f32[row]) { y = 0 } ==> did you mean 'rows'?
    kernel k(inout x: f32[A * B]) { x = 0 } ==> declare 'A: dim' for the caller to give it
    kernel k(inout x: f32[N // 2]) { x = 0 } ==> the extent 'N' does not follow
    """),
)
def test_signature(source, message):
    assert message in refusal(source)


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        ({"n": 1}, "T of k must be one of f16, f32, not unbound"),
        ({"T": "i8", "n": 1}, "T of k must be one of f16, f32, not i8"),
        ({"T": "f16"}, "the constant n of k has no default, so it needs a value"),
        ({"T": "f16", "n": -1}, "the constant n must be an integer, 0 or more, not -1"),
        ({"T": "f16", "n": 1, "fast": 2}, "the constant fast must be true or false, not 2"),
        ({"fats": True}, "k has no type variable or constant 'fats'; did you mean 'fast'?"),
    ],
)
def test_binding(bindings, message):
    source = "kernel k<T: f16 | f32>(inout x: T[n], const n: dim, const fast: bool = true) { x = 0 }"
    assert refusal(source, **bindings) == message


@pytest.mark.parametrize("formula", ["2 ** 64 > N", "99999999999999999999999 % N"])
def test_a_constant_that_must_fit_i64(formula):
    message = refusal(f"kernel k(inout x: f32[N]) {{\nx = {formula}\n}}")
    assert ":2:1: this integer does not fit in i64" in message


def test_an_unknown_kernel():
    with pytest.raises(AscError, match="has no kernel 'other'; it has k"):
        parse("kernel k(inout x: f32[N]) { x = 0 }").build("other")


@pytest.mark.parametrize(
    ("statement", "message"),
    rows("""
    require N % 4 == 0  # why ==> the kernel requires N % 4 == 0 (N = 6)
    require N % 2 == 0; require N % 4 == 0 ==> the kernel requires N % 4 == 0 (N = 6)
    require M == N ==> the kernel requires M == N (M = 0, N = 6)
    require s < 1 ==> the kernel requires s < 1 (s = 2.0)
    v = reshape(x, [M, 4, N // 4]) ==> this reshape needs N to be a multiple of 4 (N = 6)
    v = reshape(iota(8), [N, -1]) ==> this reshape needs 8 to be a multiple of N (N = 6)
    v = reshape(iota(12), [2, 12 // N]) ==> cannot reshape [12] to [2, 12 // N]: the sizes differ (N = 6)
    v = x[:, :-(N % 2)] ==> so NumPy counts it from the start; to count from the end, write N - N % 2
    v = N // M ==> the divisor M must not be zero
    v = x[:, :N + M - 7] ==> the slice bound M + N - 7 must lie within the extent N
    v = x[:N] ==> the slice bound N must lie within the extent M
    v = x[1:] ==> the slice 1:M must not start past its end
    v = x[0] ==> index 0 must lie within the extent M
    v = x[:, 7 * n] ==> must lie within the extent N (N = 6, n = -1)
    v = iota(M - 1) ==> the extent M - 1 must not be negative
    v = argmax(x, axis=0) ==> argmax of an empty axis has no value: M must not be 0
    v = dropout(x, x > 0, s) ==> keep_prob must be in (0, 1] (s = 2.0)
    v = unpack_bits(u8(x), 9 * N) ==> a mask row of N bytes must hold 9 * N bits
    w = i8(iota(30000 * N)); v = w @ w ==> a product of i8 sums at most 131,071 terms
    v = iota(N) < N * 10 ** 9 ==> 1000000000 * N must fit in i32
    """),
)
def test_a_call_is_refused(statement, message):
    source = f"kernel k(x: f32[M, N], s: f32 = 2, n: i32 = -1) -> (y: f32[]) {{ y = 0\n{statement}\n}}"
    with pytest.raises(AscError) as caught:
        ascdsl.loads(source, backend="reference")["k"](np.zeros((0, 6), np.float32))
    assert message in str(caught.value)
    assert caught.value.place.line == 2
