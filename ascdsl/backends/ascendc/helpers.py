"""The small C++ functions that expressions and launchers need. A file holds only those that it uses.

One with a namesake in `symbolic.functions` computes what that does, for every argument.
"""

# A helper comes after those that it calls. `INLINE` differs between the host and a core.
HELPERS = {
    "kInfinity": "constexpr float kInfinity = __builtin_inff();",
    "kNan": 'constexpr float kNan = __builtin_nanf("");',
    "imin": "INLINE int64_t imin(int64_t a, int64_t b) { return a < b ? a : b; }",
    "imax": "INLINE int64_t imax(int64_t a, int64_t b) { return a > b ? a : b; }",
    "floor_div": "INLINE int64_t floor_div(int64_t a, int64_t b) "
    "{ return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }",
    "floor_mod": "INLINE int64_t floor_mod(int64_t a, int64_t b) "
    "{ return b == 0 ? 0 : a - floor_div(a, b) * b; }",
    "ceil_div": "INLINE int64_t ceil_div(int64_t a, int64_t b) "
    "{ return b ? a / b + (a % b && (a < 0) == (b < 0)) : 0; }",
    "round_up": "INLINE int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }",
    "align_to": "INLINE int64_t align_to(int64_t a, int64_t power_of_two) "
    "{ return (a + power_of_two - 1) & -power_of_two; }",
    "shift_left": """\
INLINE int64_t shift_left(int64_t a, int64_t n) { return 0 <= n && n < 64 ? a * (1ULL << n) : 0; }""",
    "wrap32": "INLINE int64_t wrap32(int64_t a) { return static_cast<int32_t>(a); }",
    "log2_ceil": """\
INLINE int64_t log2_ceil(int64_t a)
{
    int64_t bits = 0;
    for (int64_t rest = a - 1; rest > 0; rest >>= 1) ++bits;
    return bits;
}""",
    "block_lanes": """\
// The mask word with the first `lanes` of every eight lanes on.
INLINE int64_t block_lanes(int64_t lanes) { return ((1ULL << lanes) - 1) * 0x0101010101010101ULL; }""",
    "lane_range": """\
// The mask word with lanes from..to-1 on, as far as they lie in 0..63.
INLINE int64_t lane_range(int64_t from, int64_t to)
{
    return (shift_left(1, imax(to, 0)) - 1ULL) & ~(shift_left(1, imax(from, 0)) - 1ULL);
}""",
    "set_both_slots": "template <HardEvent kEvent> INLINE void set_both_slots() "
    "{ SetFlag<kEvent>(0); SetFlag<kEvent>(1); }",
    "wait_both_slots": "template <HardEvent kEvent> INLINE void wait_both_slots() "
    "{ WaitFlag<kEvent>(0); WaitFlag<kEvent>(1); }",
    "set_and_wait": "template <HardEvent kEvent> INLINE void set_and_wait(int id) "
    "{ SetFlag<kEvent>(id); WaitFlag<kEvent>(id); }",
    "begin_counter_mode": "INLINE void begin_counter_mode(int64_t n) "
    "{ SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(0, n); }",
    "end_counter_mode": "INLINE void end_counter_mode() { SetMaskNorm(); ResetMask(); }",
    "pack": """\
// Lists those of the first `n` elements whose bits are set. The list's first block holds its length.
INLINE void pack(const LocalTensor<int32_t>& list, const LocalTensor<int32_t>& from,
    const LocalTensor<uint8_t>& bits, uint32_t n)
{
    if (n == 0) return;
    uint64_t kept = 0;
    GatherMask(list[8], from, bits.ReinterpretCast<uint32_t>(), true, n, GatherMaskParams(1, 1, 8, 0), kept);
    Duplicate(list, static_cast<int32_t>(kept), 8);
}""",
    "Update": "enum class Update { LAST, SUM, PROD, MAX, MIN };",
    "updated": """\
// NaN wins, and integers wrap.
template <Update kHow, typename T>
INLINE T updated(T old, T value)
{
    const decltype(old + 0U) a = old, b = value;  // float, or unsigned
    if constexpr (kHow == Update::SUM) return static_cast<T>(a + b);
    if constexpr (kHow == Update::PROD) return static_cast<T>(a * b);
    return (kHow == Update::MAX ? old > value : old < value) || old != old ? old : value;
}""",
    "scatter": """\
// Applies a list of values at a list of offsets, in order. To the other pipes it is vector work.
template <Update kHow, typename T>
INLINE void scatter(const LocalTensor<T>& to, const LocalTensor<T>& values,
    const LocalTensor<uint32_t>& offsets)
{
    set_and_wait<HardEvent::V_S>(5);
    for (uint32_t i = 8, end = 8 + offsets.GetValue(0); i < end; ++i) {
        const uint32_t at = offsets.GetValue(i);
        if constexpr (kHow == Update::LAST) to.SetValue(at, values.GetValue(i));
        else to.SetValue(at, updated<kHow>(to.GetValue(at), values.GetValue(i)));
    }
    set_and_wait<HardEvent::S_V>(5);
}""",
    "merge_lists": """\
// Merges two to four sorted lists of records. Those that are absent have a length of 0.
INLINE void merge_lists(const LocalTensor<float>& to, const LocalTensor<float>& a,
    const LocalTensor<float>& b, const LocalTensor<float>& c, const LocalTensor<float>& d,
    uint16_t in_a, uint16_t in_b, uint16_t in_c, uint16_t in_d)
{
    const uint16_t lengths[4] = {in_a, in_b, in_c, in_d};
    MrgSort(to, MrgSortSrcList<float>(a, b, c, d), MrgSort4Info(lengths, false, in_d ? 15 : in_c ? 7 : 3, 1));
}""",
    "transpose_squares": """\
// Each repeat turns 16 rows into columns. Pitches and strides count blocks. Bytes go half a block at a time.
template <typename T>
INLINE void transpose_squares(
    const LocalTensor<T>& dst, int64_t dst_at, int64_t dst_pitch, int64_t dst_stride,
    const LocalTensor<T>& src, int64_t src_at, int64_t src_pitch, int64_t src_stride, int64_t repeats)
{
    const int64_t dst_half = sizeof(T) == 1 ? dst_at & 16 : 0, src_half = sizeof(T) == 1 ? src_at & 16 : 0;
    const uint64_t to = (uint64_t)dst[dst_at - dst_half].GetPhyAddr();
    const uint64_t from = (uint64_t)src[src_at - src_half].GetPhyAddr();
    uint64_t dst_blocks[16], src_blocks[16];
    for (int i = 0; i < 16; ++i) {
        dst_blocks[i] = to + 32 * (sizeof(T) == 4 ? i / 2 * dst_pitch + i % 2 : i * dst_pitch);
        src_blocks[i] = from + 32 * i * src_pitch;
    }
    TransDataTo5HD<T>(dst_blocks, src_blocks,
        TransDataTo5HDParams(dst_half != 0, src_half != 0, repeats, dst_stride, src_stride));
}""",
    "load_fractals": """\
// A part of a matrix in L1, by the convolution load. Into L0B it always transposes.
template <typename T>
INLINE void load_fractals(const LocalTensor<T>& to, const LocalTensor<T>& from, uint16_t strip_rows,
    uint16_t width, uint16_t first_row, uint16_t rows, uint16_t first_column, uint16_t columns,
    bool transpose = false)
{
    LoadData3DParamsV2<T> params;
    params.l1H = 1, params.l1W = strip_rows, params.channelSize = width, params.enTranspose = transpose;
    params.mStartPt = first_row, params.mExtension = rows;
    params.kStartPt = first_column, params.kExtension = columns;
    LoadData(to, from, params);
}""",
    "multiply": """\
template <typename Sum, typename T>
INLINE void multiply(const LocalTensor<Sum>& sums, const LocalTensor<T>& left, const LocalTensor<T>& right,
    uint16_t m, uint16_t n, uint16_t k, bool restart, bool k_aligned = false)
{
    MmadParams params(m, n, k, 0, false, restart);
    params.kDirectionAlign = k_aligned;
    Mmad(sums, left, right, params);
}""",
    "store_sums": """\
template <typename T, typename Sum>
INLINE void store_sums(const GlobalTensor<T>& to, const LocalTensor<Sum>& sums, uint16_t rows,
    uint16_t columns, uint16_t strip_rows, uint32_t pitch, QuantMode_t mode)
{
    const FixpipeParamsV220 params(columns, rows, strip_rows, pitch, false, mode, 0, 1, 0, 0, 0);
    Fixpipe<T, Sum, CFG_ROW_MAJOR>(to, sums, params);
}""",
    "buffer": """\
// The elements from a byte of an on-chip memory on. Only the vendor's CPU-debug mode needs their number.
template <typename T>
INLINE LocalTensor<T> buffer(const LocalTensor<uint8_t>& memory, uint32_t at, uint32_t elements = 0)
{
    auto tensor = memory[at].ReinterpretCast<T>();
    if (elements > 0) tensor.SetSize(elements);
    return tensor;
}""",
    "in_memory": """\
template <typename T, typename Byte>
INLINE GlobalTensor<T> in_memory(__gm__ Byte* start)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)start);
    return tensor;
}""",
    "search": """\
// The last position in first..last where offsets[position] + slope * position <= limit, or else first.
INLINE int64_t search(const GlobalTensor<int32_t>& offsets, int64_t first, int64_t last,
    int64_t slope, int64_t limit)
{
    while (first < last) {
        const int64_t middle = (first + last + 1) / 2;
        if (offsets.GetValue(middle) + slope * middle <= limit) first = middle;
        else last = middle - 1;
    }
    return first;
}""",
    "highest_of": """\
template <typename T>
INLINE int64_t highest_of(const GlobalTensor<T>& offsets, int64_t first, int64_t last)
{
    int64_t highest = offsets.GetValue(first);
    while (first < last) highest = imax(highest, offsets.GetValue(++first));
    return highest;
}""",
    "address": "INLINE uint8_t* address(const void* base, int64_t bytes = 0) "
    "{ return (uint8_t*)base + bytes; }",
    "most": """\
template <typename... Counts>
INLINE int64_t most(int64_t first, Counts... others)
{
    ((first = imax(first, others)), ...);
    return first;
}""",
    "largest": """\
// The largest value in low..high that `holds`, or else low.
template <typename Condition>
INLINE int64_t largest(int64_t low, int64_t high, Condition holds)
{
    while (low < high) {
        const int64_t middle = low + (high - low + 1) / 2;
        if (holds(middle)) low = middle;
        else high = middle - 1;
    }
    return low;
}""",
    "real_min": "INLINE double real_min(double a, double b) { return a < b || a != a ? a : b; }",
    "real_max": "INLINE double real_max(double a, double b) { return a > b || a != a ? a : b; }",
    "to_int": "INLINE int64_t to_int(double a) "
    "{ return a != a ? 0 : static_cast<int64_t>(real_max(-0x1p62, real_min(0x1p62, a))); }",
    "round_binary": """\
// Round to nearest even, in a format with so many significant bits and this largest exponent.
INLINE double round_binary(double a, int bits, int top)
{
    if (!__builtin_isfinite(a) || a == 0) return a;
    const double step = __builtin_ldexp(1, imax(__builtin_ilogb(a), 1 - top) - bits + 1);
    const double rounded = __builtin_rint(a / step) * step;
    return __builtin_fabs(rounded) < __builtin_ldexp(1, top + 1) ? rounded : a * kInfinity;
}""",
    "round_f32": "INLINE double round_f32(double a) { return static_cast<float>(a); }",
    "round_f16": "INLINE double round_f16(double a) { return round_binary(a, 11, 15); }",
    "round_bf16": "INLINE double round_bf16(double a) { return round_binary(a, 8, 127); }",
    "f32_bits": """\
INLINE int64_t f32_bits(double a)
{
    const float rounded = static_cast<float>(a);
    int32_t bits;
    __builtin_memcpy(&bits, &rounded, sizeof bits);
    return bits;
}""",
    "card_is": """\
// Whether the card is one of these. A build for the host's CPU has no card to refuse.
template <typename... Names>
INLINE bool card_is(Names... names)
{
    const char* card = aclrtGetSocName();
    return card == nullptr || (... || (__builtin_strcmp(card, names) == 0));
}""",
    "take_error": """\
// Whether a launch or an ACL call has failed on this thread since the last time of asking.
INLINE bool take_error() { return aclrtGetLastError(ACL_RT_THREAD_LEVEL) != ACL_SUCCESS; }""",
}
