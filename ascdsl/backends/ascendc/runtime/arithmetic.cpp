// What each element-wise instruction computes, on dense lanes.
#include <type_traits>

#include "numbers.h"
#include "state.h"

namespace ascdsl_machine {
namespace {

// Integers compute unsigned where they may wrap.
template <typename V>
ASCDSL_INLINE auto wrapping(V value)
{
    if constexpr (std::is_integral_v<V>) return uint32_t(value);
    else return value;
}

template <typename T, Op op, typename V>
ASCDSL_INLINE auto compute(V a, V b, V old)
{
    if constexpr (op == Op::Add) return wrapping(a) + wrapping(b);
    else if constexpr (op == Op::Sub) return wrapping(a) - wrapping(b);
    else if constexpr (op == Op::Mul) return wrapping(a) * wrapping(b);
    else if constexpr (op == Op::Div) return a / b;
    else if constexpr (op == Op::Max) return maximum(a, b);
    else if constexpr (op == Op::Min) return minimum(a, b);
    else if constexpr (op == Op::And) return a & b;
    else if constexpr (op == Op::Or) return a | b;
    else if constexpr (op == Op::Not) return ~a;
    else if constexpr (op == Op::Exp) return exponential(a);
    else if constexpr (op == Op::Ln) return logarithm(a);
    else if constexpr (op == Op::Sqrt) return __builtin_sqrtf(a);
    else if constexpr (op == Op::Abs) return __builtin_fabsf(a);
    else if constexpr (op == Op::Relu) return maximum(a, V(0));
    else if constexpr (op == Op::Reciprocal) return estimate(1 / a);
    else if constexpr (op == Op::Rsqrt) return estimate(1 / __builtin_sqrtf(a));
    else if constexpr (op == Op::ShiftLeft) return uint32_t(b) < 32 ? uint32_t(a) << (b & 31) : 0;
    else if constexpr (op == Op::ShiftRight) return uint32_t(b) < 32 ? a >> (b & 31) : a >> 31 >> 1;
    else if constexpr (op == Op::Axpy) return old + rounded_to<T>(a * b);  // not fused
    else if constexpr (op == Op::Copy) return a;
    else if constexpr (op == Op::Duplicate) return b;
}

// `second` is src1, or else the call's scalar, if it has one.
template <typename T, Op op, bool second_is_tensor>
void each_lane(void* dst, const void* first, const void* second, size_t count, size_t, const Call& call)
{
    T* out = static_cast<T*>(dst);
    const T *a = static_cast<const T*>(first), *b = static_cast<const T*>(second);
    const auto scalar = widen(call.scalar ? *static_cast<const T*>(call.scalar) : T{});
    ASCDSL_EACH_LANE(i, count) {
        put(out[i], compute<T, op>(widen(a[i]), second_is_tensor ? widen(b[i]) : scalar, widen(out[i])));
    }
}

template <Op op, bool second_is_tensor, typename... Types>
Lanes for_types(const Call& call)
{
    Lanes found = nullptr;
    ((found = call.from == type_of<Types> ? each_lane<Types, op, second_is_tensor> : found), ...);
    return call.to == call.from ? found : nullptr;
}

template <Op op, bool second_is_tensor = false>
constexpr auto on_floats = for_types<op, second_is_tensor, half, float>;
template <Op op, bool second_is_tensor>
constexpr auto on_numbers = for_types<op, second_is_tensor, half, float, int16_t, int32_t>;

template <Op op, bool second_is_tensor>
Lanes on_bits16(const Call& call)
{
    return call.from == Type::i16 || call.from == Type::u16 ? each_lane<uint16_t, op, second_is_tensor> : nullptr;
}

template <Op op>
Lanes moving(const Call& call)
{
    const uint32_t size = size_of(call.from);
    return size == 2 ? each_lane<uint16_t, op, false> : size == 4 ? each_lane<uint32_t, op, false> : nullptr;
}

// Whole repeats only. Bit i of the result is lane i, the lowest first; NaN fails every test, NE included.
template <typename T>
void compare(void*, const void* first, const void* second, size_t count, size_t start, const Call& call)
{
    const CMPMODE mode = CMPMODE(call.mode);
    const uint32_t if_less = mode == CMPMODE::LT || mode == CMPMODE::LE || mode == CMPMODE::NE;
    const uint32_t if_more = mode == CMPMODE::GT || mode == CMPMODE::GE || mode == CMPMODE::NE;
    const uint32_t if_same = mode == CMPMODE::EQ || mode == CMPMODE::LE || mode == CMPMODE::GE;
    T scalars[32];
    if (call.scalar) for (T& scalar : scalars) scalar = *static_cast<const T*>(call.scalar);
    for (size_t done = 0; done < count; done += 32) {
        const T* a = static_cast<const T*>(first) + done;
        const T* b = call.scalar ? scalars : static_cast<const T*>(second) + done;
        uint32_t word = 0;
#pragma GCC unroll 1
        for (uint32_t i = 0; i < 32; ++i) {
            const auto x = widen(a[i]), y = widen(b[i]);
            word |= ((x < y ? if_less : 0) | (x > y ? if_more : 0) | (x == y ? if_same : 0)) << i;
        }
        memcpy(core->on_chip + call.bits + (start + done) / 8, &word, sizeof word);
    }
}

template <typename Bits>
void select(void* dst, const void* first, const void* second, size_t count, size_t start, const Call& call)
{
    Bits scalars[32];
    if (call.scalar) for (Bits& scalar : scalars) memcpy(&scalar, call.scalar, sizeof scalar);
    for (size_t done = 0; done < count; done += 32) {
        Bits* out = static_cast<Bits*>(dst) + done;
        const Bits* a = static_cast<const Bits*>(first) + done;
        const Bits* b = call.scalar ? scalars : static_cast<const Bits*>(second) + done;
        uint32_t word;
        memcpy(&word, core->on_chip + call.bits + (start + done) / 8, sizeof word);
        const uint32_t lanes = minimum<size_t>(count - done, 32);
#pragma GCC unroll 1
        for (uint32_t i = 0; i < lanes; ++i) {
            const Bits chosen = -Bits(word >> i & 1);
            out[i] = (a[i] & chosen) | (b[i] & ~chosen);
        }
    }
}

}  // namespace

Lanes arithmetic(const Call& call)
{
    const Type type = call.from;
    switch (call.op) {
        case Op::Add: return on_numbers<Op::Add, true>(call);
        case Op::Sub: return on_numbers<Op::Sub, true>(call);
        case Op::Mul: return on_numbers<Op::Mul, true>(call);
        case Op::Div: return on_floats<Op::Div, true>(call);
        case Op::Max: return on_numbers<Op::Max, true>(call);
        case Op::Min: return on_numbers<Op::Min, true>(call);
        case Op::And: return on_bits16<Op::And, true>(call);
        case Op::Or: return on_bits16<Op::Or, true>(call);
        case Op::Not: return on_bits16<Op::Not, false>(call);
        case Op::Exp: return on_floats<Op::Exp>(call);
        case Op::Ln: return on_floats<Op::Ln>(call);
        case Op::Sqrt: return on_floats<Op::Sqrt>(call);
        case Op::Abs: return on_floats<Op::Abs>(call);
        case Op::Relu: return for_types<Op::Relu, false, half, float, int32_t>(call);
        case Op::Reciprocal: return on_floats<Op::Reciprocal>(call);
        case Op::Rsqrt: return on_floats<Op::Rsqrt>(call);
        case Op::Adds: return on_numbers<Op::Add, false>(call);
        case Op::Muls: return on_numbers<Op::Mul, false>(call);
        case Op::Maxs: return on_numbers<Op::Max, false>(call);
        case Op::Mins: return on_numbers<Op::Min, false>(call);
        case Op::ShiftLeft: return for_types<Op::ShiftLeft, false, uint16_t, uint32_t>(call);
        case Op::ShiftRight: return for_types<Op::ShiftRight, false, int16_t, uint16_t, int32_t, uint32_t>(call);
        case Op::Axpy: return on_floats<Op::Axpy>(call);
        case Op::Copy: return moving<Op::Copy>(call);
        case Op::Duplicate: return moving<Op::Duplicate>(call);
        case Op::Compare:
        case Op::CompareScalar:
            if (type == Type::i32) return CMPMODE(call.mode) == CMPMODE::EQ ? compare<int32_t> : nullptr;
            return type == Type::f16 ? compare<half> : type == Type::f32 ? compare<float> : nullptr;
        case Op::Select:
            if (call.mode != (call.scalar ? 1 : 2)) return nullptr;
            return type == Type::f16 ? select<uint16_t> : type == Type::f32 ? select<uint32_t> : nullptr;
        default: return nullptr;
    }
}

}  // namespace ascdsl_machine
