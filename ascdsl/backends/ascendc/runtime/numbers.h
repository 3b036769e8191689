// Element types and their maths, without branches or library calls, so that loops over them vectorise.
#pragma once

#include <string.h>

#include "machine.h"

#define ASCDSL_INLINE inline __attribute__((always_inline))
// A destination is identical to a source or apart from it, so lanes never depend on each other.
#ifdef __clang__
#define ASCDSL_EACH_LANE(i, count) _Pragma("clang loop vectorize(assume_safety)") for (size_t i = 0; i < count; ++i)
#else
#define ASCDSL_EACH_LANE(i, count) _Pragma("GCC ivdep") for (size_t i = 0; i < count; ++i)
#endif

namespace ascdsl_machine {

template <typename To, typename From>
ASCDSL_INLINE To bit_cast(From from)
{
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// Arithmetic on a 16-bit float is done in f32 and rounded, which gives the same bits.
template <typename T>
ASCDSL_INLINE T widen(T value) { return value; }

ASCDSL_INLINE float widen(const bfloat16_t& value) { return bit_cast<float>(uint32_t{value.bits} << 16); }

ASCDSL_INLINE float widen(const half& value)
{
    const uint32_t bits = value.bits, magnitude = bits & 0x7FFF;
    const uint32_t subnormal = bit_cast<uint32_t>(float(int32_t(magnitude)) * 0x1p-24f);
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224u << 23 : 112u << 23);
    return bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

// Store a computed value: floats round to nearest even, and integers wrap.
template <typename T, typename Wide>
ASCDSL_INLINE void put(T& place, Wide value) { place = T(value); }

ASCDSL_INLINE void put(bfloat16_t& place, float value)
{
    const uint32_t bits = bit_cast<uint32_t>(value);
    place.bits = (value != value ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

ASCDSL_INLINE void put(half& place, float value)
{
    const uint32_t bits = bit_cast<uint32_t>(value);
    const int32_t magnitude = bits & 0x7FFFFFFF;
    // The last bit of 0.5f is worth 2^-24, so adding it rounds to a subnormal half.
    const int32_t subnormal = bit_cast<int32_t>(bit_cast<float>(magnitude) + 0.5f) - 0x3F000000;
    const int32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const int32_t rounded = magnitude < 113 << 23 ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
    place.bits = (magnitude > 0x7F800000 ? 0x7E00 : rounded) | (bits >> 16 & 0x8000);
}

template <typename T, typename Wide>
ASCDSL_INLINE Wide rounded_to(Wide value)
{
    T narrow;
    put(narrow, value);
    return widen(narrow);
}

template <typename T>
ASCDSL_INLINE T maximum(T a, T b) { return a > b ? a : b; }
template <typename T>
ASCDSL_INLINE T minimum(T a, T b) { return a < b ? a : b; }

// NaN wins, and +0 is above -0.
ASCDSL_INLINE float maximum(float a, float b)
{
    const float tie = bit_cast<float>(bit_cast<uint32_t>(a) & bit_cast<uint32_t>(b));
    return a == b ? tie : ((a > b) | (a != a)) ? a : b;
}

ASCDSL_INLINE float minimum(float a, float b) { return -maximum(-a, -b); }

// Exp and Ln work in double, so the result is within 0.51 ulp whatever the host's maths library.
ASCDSL_INLINE float exponential(float value)
{
    const double x = value < -110.0f ? -110.0f : value > 90.0f ? 90.0f : value;
    const double shifted = x * 1.4426950408889634 + 0x1.8p52;  // the nearest integer is now in the low bits
    const double r = x - (shifted - 0x1.8p52) * 0.6931471805599453, r2 = r * r;
    const double low = 1 + r + r2 * (1. / 2 + r * (1. / 6));
    const double high = 1. / 24 + r * (1. / 120) + r2 * (1. / 720 + r * (1. / 5040) + r2 * (1. / 40320));
    return float((low + r2 * r2 * high) * bit_cast<double>((bit_cast<uint64_t>(shifted) + 1023) << 52));
}

ASCDSL_INLINE float logarithm(float value)
{
    const bool tiny = value < 0x1p-126f;
    const uint32_t bits = bit_cast<uint32_t>(tiny ? value * 0x1p24f : value);
    const int32_t exponent = int32_t(bits - 0x3F3504F3) >> 23;  // leaves m in [sqrt(1/2), sqrt(2))
    const double m = bit_cast<float>(bits - (uint32_t(exponent) << 23));
    const double s = (m - 1) / (m + 1), s2 = s * s;
    const double series = 2 + s2 * (2. / 3 + s2 * (2. / 5 + s2 * (2. / 7 + s2 * (2. / 9 + s2 * (2. / 11)))));
    const float result = float((exponent - (tiny ? 24 : 0)) * 0.6931471805599453 + s * series);
    const float special = value == 0 ? -__builtin_inff() : value < 0 ? __builtin_nanf("") : value;
    return ((value > 0) & (value < __builtin_inff())) ? result : special;
}

// Reciprocal and Rsqrt keep only 8 bits of the fraction.
ASCDSL_INLINE float estimate(float exact)
{
    return exact != exact ? exact : bit_cast<float>((bit_cast<uint32_t>(exact) + 0x4000) & ~0x7FFFu);
}

}  // namespace ascdsl_machine
