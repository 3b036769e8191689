// Cast and SubReluCast, on dense lanes.
#include <limits>
#include <type_traits>

#include "numbers.h"
#include "state.h"

half::half(float value) { ascdsl_machine::put(*this, value); }

// It truncates, as in CANN 8.1.
bfloat16_t ascdsl_machine::ToBfloat16(const float& value) { return {uint16_t(bit_cast<uint32_t>(value) >> 16)}; }

namespace ascdsl_machine {
namespace {

template <typename To, typename From>
ASCDSL_INLINE To saturated(From value)
{
    constexpr To low = std::numeric_limits<To>::min(), high = std::numeric_limits<To>::max();
    const bool inside = (value > From(low)) & (value < From(high));
    const To end = value > 0 ? high : value < 0 ? low : 0;  // NaN gives 0
    return inside ? To(inside ? value : 0) : end;
}

void round_to_integers(float* values, size_t count, RoundMode mode)
{
    switch (mode) {
        case RoundMode::CAST_FLOOR: ASCDSL_EACH_LANE(i, count) values[i] = __builtin_floorf(values[i]); break;
        case RoundMode::CAST_CEIL: ASCDSL_EACH_LANE(i, count) values[i] = __builtin_ceilf(values[i]); break;
        case RoundMode::CAST_TRUNC: ASCDSL_EACH_LANE(i, count) values[i] = __builtin_truncf(values[i]); break;
        case RoundMode::CAST_ROUND: ASCDSL_EACH_LANE(i, count) values[i] = __builtin_roundf(values[i]); break;
        default: ASCDSL_EACH_LANE(i, count) values[i] = __builtin_rintf(values[i]);
    }
}

template <typename To, typename From>
void to_integral(void* dst, const void* src, const void*, size_t count, size_t, const Call& call)
{
    float values[128];
    for (size_t done = 0; done < count; done += 128) {
        const size_t lanes = minimum<size_t>(count - done, 128);
        const From* from = static_cast<const From*>(src) + done;
        To* to = static_cast<To*>(dst) + done;
        ASCDSL_EACH_LANE(i, lanes) values[i] = widen(from[i]);
        round_to_integers(values, lanes, RoundMode(call.mode));
        ASCDSL_EACH_LANE(i, lanes) {
            if constexpr (std::is_integral_v<To>) to[i] = saturated<To>(values[i]);
            else to[i] = values[i] + 0.0f;  // -0 becomes +0
        }
    }
}

// To a float, rounding to nearest even; or between integers, saturating.
template <typename To, typename From>
void to_nearest(void* dst, const void* src, const void*, size_t count, size_t, const Call&)
{
    To* to = static_cast<To*>(dst);
    const From* from = static_cast<const From*>(src);
    ASCDSL_EACH_LANE(i, count) {
        if constexpr (!std::is_integral_v<To>) put(to[i], float(widen(from[i])));
        else if constexpr (sizeof(To) < sizeof(From)) to[i] = saturated<To>(from[i]);
        else to[i] = from[i];
    }
}

// The other modes start from the nearest value, and step to its neighbour where they must.
template <typename To, typename From>
void to_directed(void* dst, const void* src, const void*, size_t count, size_t, const Call& call)
{
    using Bits = std::conditional_t<sizeof(To) == 2, uint16_t, uint32_t>;
    const auto value_of = [](Bits bits) -> long double { return widen(bit_cast<To>(bits)); };
    const RoundMode mode = RoundMode(call.mode);
    for (size_t i = 0; i < count; ++i) {
        To& result = static_cast<To*>(dst)[i];
        const long double exact = widen(static_cast<const From*>(src)[i]);
        put(result, float(exact));
        const Bits nearest = bit_cast<Bits>(result);
        if (exact != exact || exact == value_of(nearest)) continue;
        const Bits inner = nearest - (__builtin_fabsl(value_of(nearest)) > __builtin_fabsl(exact));
        const bool tie = exact - value_of(inner) == value_of(inner + 1) - exact;
        const bool outward = mode == RoundMode::CAST_ROUND ? tie || inner != nearest
                           : mode == RoundMode::CAST_FLOOR ? exact < 0
                           : mode == RoundMode::CAST_CEIL  ? exact > 0
                           : mode == RoundMode::CAST_ODD && inner % 2 == 0;
        result = bit_cast<To>(Bits(inner + outward));
    }
}

template <typename To, typename From>
void sub_relu_cast(void* dst, const void* first, const void* second, size_t count, size_t, const Call&)
{
    To* to = static_cast<To*>(dst);
    const From *a = static_cast<const From*>(first), *b = static_cast<const From*>(second);
    ASCDSL_EACH_LANE(i, count) {
        float difference = float(widen(a[i]) - widen(b[i]));
        if constexpr (std::is_same_v<From, half>) difference = rounded_to<half>(difference);
        const float positive = difference > 0 ? difference : 0;  // NaN gives 0
        if constexpr (std::is_integral_v<To>) to[i] = To(__builtin_rintf(positive < 127 ? positive : 127));
        else put(to[i], ((positive > 65504) & (positive < __builtin_inff())) ? 65504 : positive);
    }
}

constexpr unsigned bit(RoundMode mode) { return 1u << int(mode); }
constexpr unsigned kNone = bit(RoundMode::CAST_NONE), kOdd = bit(RoundMode::CAST_ODD);
constexpr unsigned kNearest = kNone | bit(RoundMode::CAST_RINT);
constexpr unsigned kFive = 0x7F & ~(kNone | kOdd);

struct Conversion {
    Type from, to;
    unsigned modes;
    Lanes nearest, directed;
};

template <typename From, typename To, unsigned modes>
constexpr Conversion row()
{
    constexpr Type from = type_of<From>, to = type_of<To>;
    if constexpr (modes == kNone) {
        return {from, to, modes, to_nearest<To, From>, nullptr};
    } else if constexpr (std::is_integral_v<To> || from == to) {
        return {from, to, modes, to_integral<To, From>, to_integral<To, From>};
    } else {
        return {from, to, modes, to_nearest<To, From>, to_directed<To, From>};
    }
}

constexpr Conversion kCasts[] = {
    row<half, float, kNone>(),         row<float, half, kFive | kNone | kOdd>(),
    row<bfloat16_t, float, kNone>(),   row<float, bfloat16_t, kFive>(),
    row<float, float, kFive>(),        row<float, int16_t, kFive>(),
    row<float, int32_t, kFive>(),      row<float, int64_t, kFive>(),
    row<half, int8_t, kFive | kNone>(), row<half, uint8_t, kFive | kNone>(),
    row<half, int16_t, kFive>(),       row<half, int32_t, kFive>(),
    row<bfloat16_t, int32_t, kFive>(), row<int32_t, float, kFive | kNone>(),
    row<int32_t, int16_t, kNone>(),    row<int32_t, int64_t, kNone>(),
    row<int16_t, half, kFive | kNone>(), row<int16_t, float, kNone>(),
    row<int64_t, float, kFive>(),      row<int64_t, int32_t, kNone>(),
    row<int8_t, half, kNone>(),        row<uint8_t, half, kNone>(),
};

}  // namespace

Lanes conversion(const Call& call)
{
    const auto is = [&](Type from, Type to) { return call.from == from && call.to == to; };
    if (call.op == Op::SubReluCast) {
        return is(Type::f32, Type::f16) ? sub_relu_cast<half, float>
             : is(Type::f16, Type::i8)  ? sub_relu_cast<int8_t, half>
             : is(Type::i16, Type::i8)  ? sub_relu_cast<int8_t, int16_t>
                                        : nullptr;
    }
    const unsigned mode = bit(RoundMode(call.mode));
    for (const Conversion& cast : kCasts) {
        if (is(cast.from, cast.to) && (cast.modes & mode)) return mode & kNearest ? cast.nearest : cast.directed;
    }
    return nullptr;
}

}  // namespace ascdsl_machine
