// The Ascend C calls that ascdsl emits, for measuring code on aarch64. Nothing is computed.
//
// Each intrinsic is one idle instruction that takes its operands in registers: the addresses, and one word
// with the repeats and strides. Around it is the scalar work of the vendor's C++ layer, such as turning a
// count of lanes into mask words. TPipe costs no more than InitSocState, and its event ids are constants.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include <type_traits>

#define __global__ __attribute__((section("entries"), aligned(128), flatten, noipa))
#define __NPU_ARCH__ 2201
#define __aicore__
#define __gm__
#define GM_ADDR uint8_t*
#define KERNEL_TASK_TYPE_DEFAULT(type)
// Only core 0 runs.
#define ASCDSL_LAUNCH(kernel, cores, stream, ...) ((void)proxy::listed<kernel>, kernel(__VA_ARGS__))

// code_size.py finds the loads by their hint.
#define PROXY_LOAD(...) asm volatile("hint #0x70" ::__VA_ARGS__)
#define PROXY_ISSUE(...) asm volatile("nop" ::__VA_ARGS__)

using half = __fp16;
struct bfloat16_t {
    uint16_t bits;
};
enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2 = 4, PIPE_MTE3, PIPE_ALL };

namespace proxy {

template <typename... Parameters>
int list_entry(void (*entry)(Parameters...))
{
    size_t bytes = 0;
    ((bytes += -bytes % alignof(Parameters) + sizeof(Parameters)), ...);
    return printf("%p %zu\n", reinterpret_cast<void*>(entry), bytes);
}

// Before main, each entry prints its address and the bytes of its arguments, whether it is launched or not.
template <auto entry>
inline const int listed = list_entry(entry);

template <typename T>
auto bits_of(T value)
{
    std::conditional_t<sizeof(T) <= 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>> bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

// Fields side by side in one word, lowest first, each as wide as its type.
inline uint64_t pack() { return 0; }
template <typename First, typename... Rest>
uint64_t pack(First first, Rest... rest) { return first | pack(rest...) << 8 * sizeof(First); }

inline void issue() { PROXY_ISSUE(); }
inline void issue(uint64_t a) { PROXY_ISSUE("r"(a)); }
inline void issue(uint64_t a, uint64_t b, uint64_t c) { PROXY_ISSUE("r"(a), "r"(b), "r"(c)); }
inline void issue(uint64_t a, uint64_t b, uint64_t c, uint64_t d) { PROXY_ISSUE("r"(a), "r"(b), "r"(c), "r"(d)); }

inline void set_mask(uint64_t high, uint64_t low) { issue(high), issue(low); }

template <typename T, bool wanted>
void set_mask(const uint64_t words[])
{
    if (wanted) set_mask(words[1], words[0]);
}

template <typename T, bool wanted>
void set_mask(int32_t lanes)
{
    if (!wanted) return;
    if (lanes == 64) set_mask(0, ~0ULL);
    else if (lanes == 256 / sizeof(T) || lanes >= 128) set_mask(~0ULL, ~0ULL);
    else set_mask(lanes > 64 ? (1ULL << (lanes - 64)) - 1 : 0, lanes > 64 ? ~0ULL : (1ULL << lanes) - 1);
}

// The mode is a bit of a control register, which is read, changed and written back.
inline void set_counter_mode(bool on)
{
    uint64_t control;
    asm volatile("mov %0, #0" : "=r"(control));
    issue(on ? control | 1ULL << 56 : control & ~(1ULL << 56));
}

// No instruction writes it, so every list that the scalar unit reads is empty.
inline uint8_t unified_buffer[192 * 1024];
template <typename T>
volatile T& on_chip(uint64_t address) { return *reinterpret_cast<T*>(unified_buffer + address); }

template <typename Call>
void counted(uint32_t count, Call call)
{
    set_counter_mode(true), set_mask(0, count);
    call();
    set_counter_mode(false), set_mask(~0ULL, ~0ULL);
}

}  // namespace proxy

namespace AscendC {

using TEventID = int8_t;
enum class HardEvent { MTE2_V, V_MTE2, MTE3_V, V_MTE3, MTE2_MTE3, MTE3_MTE2, S_V, V_S, S_MTE2, MTE2_S, S_MTE3, MTE3_S, MAX };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class TPosition { VECCALC };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class MaskMode { NORMAL, COUNTER };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE = 1, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
constexpr uint64_t MASK_PLACEHOLDER = 0;

inline bfloat16_t ToBfloat16(float value) { return {uint16_t(proxy::bits_of(value) >> 16)}; }

inline int64_t GetBlockIdx()
{
    int64_t core;
    asm("mov %0, #0" : "=r"(core));
    return core;
}

inline void SetMaskCount() { proxy::set_counter_mode(true); }
inline void SetMaskNorm() { proxy::set_counter_mode(false); }
inline void ResetMask() { proxy::set_mask(~0ULL, ~0ULL); }
template <typename T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) { proxy::set_mask(high, low); }
template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t lanes)
{
    mode == MaskMode::COUNTER ? proxy::set_mask(0, lanes) : proxy::set_mask<T, true>(lanes);
}
inline void SetAtomicNone() { proxy::issue(); }
inline void InitSocState() { SetAtomicNone(), SetMaskNorm(), ResetMask(); }

template <pipe_t>
void PipeBarrier() { proxy::issue(); }
template <HardEvent>
void SetFlag(int32_t id) { PROXY_ISSUE("ri"(id)); }
template <HardEvent>
void WaitFlag(int32_t id) { PROXY_ISSUE("ri"(id)); }

template <typename T>
struct LocalTensor {
    LocalTensor() = default;
    LocalTensor(TPosition, uint32_t address, uint32_t /* count */) : address(address) {}
    void SetSize(uint32_t) {}
    uint64_t GetPhyAddr() const { return address; }
    T GetValue(uint32_t offset) const { return proxy::on_chip<T>(address + offset * sizeof(T)); }
    void SetValue(uint32_t offset, T value) const { proxy::on_chip<T>(address + offset * sizeof(T)) = value; }
    LocalTensor operator[](uint32_t offset) const
    {
        LocalTensor moved = *this;
        moved.address += offset * sizeof(T);
        return moved;
    }
    template <typename U>
    LocalTensor<U> ReinterpretCast() const
    {
        LocalTensor<U> view;
        view.address = address;
        return view;
    }
    uint64_t address;
};

template <typename T>
struct GlobalTensor {
    void SetGlobalBuffer(T* buffer) { address = reinterpret_cast<uint64_t>(buffer); }
    void SetL2CacheHint(CacheMode mode)
    {
        static volatile uint64_t uncached_offset;
        if (mode == CacheMode::CACHE_MODE_DISABLE) address += uncached_offset;
    }
    GlobalTensor operator[](uint64_t offset) const { return {address + offset * sizeof(T)}; }
    T* GetPhyAddr(uint64_t offset = 0) const { return reinterpret_cast<T*>(address) + offset; }
    T GetValue(uint64_t offset) const  // every index is 0
    {
        uint64_t value;
        asm volatile("mov %0, #0" : "=r"(value) : "r"(GetPhyAddr(offset)));
        return static_cast<T>(value);
    }
    uint64_t address;
};

template <TPosition position>
struct TBuf {
    template <typename T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t address) { return {position, address, count}; }
};

class TPipe {
public:
    TPipe() { InitSocState(); }
    template <TPosition position>
    bool InitBuffer(TBuf<position>&, uint32_t) { return true; }
    template <HardEvent event>
    TEventID AllocEventID() { return taken_[int(event)]++; }
    template <HardEvent event>
    void ReleaseEventID(TEventID) { --taken_[int(event)]; }

private:
    TEventID taken_[int(HardEvent::MAX)] = {};
};

struct UnaryRepeatParams {
    UnaryRepeatParams(uint16_t dstBlk = 1, uint16_t srcBlk = 1, uint8_t dstRep = 8, uint8_t srcRep = 8)
        : word(proxy::pack(dstBlk, srcBlk, dstRep, srcRep)) {}
    uint64_t word;
};

struct BinaryRepeatParams {
    BinaryRepeatParams(uint8_t dstBlk = 1, uint8_t src0Blk = 1, uint8_t src1Blk = 1, uint8_t dstRep = 8,
        uint8_t src0Rep = 8, uint8_t src1Rep = 8)
        : word(proxy::pack(dstBlk, src0Blk, src1Blk, dstRep, src0Rep, src1Rep)) {}
    uint64_t word;
};

struct CopyRepeatParams {
    CopyRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint16_t dstRep, uint16_t srcRep)
        : word(proxy::pack(dstBlk, srcBlk) | uint64_t{dstRep % 4096u} << 32 | uint64_t{srcRep % 4096u} << 44) {}
    uint64_t word;
};

struct BrcbRepeatParams {
    BrcbRepeatParams(uint16_t dstBlk, uint16_t dstRep) : word(proxy::pack(dstBlk, dstRep)) {}
    uint64_t word;
};

struct GatherMaskParams {
    GatherMaskParams(uint8_t src0Blk, uint16_t repeats, uint16_t src0Rep, uint8_t patternRep)
        : word(proxy::pack(src0Blk, repeats, src0Rep, patternRep)) {}
    uint64_t word;
};

struct DataCopyExtParams {
    DataCopyExtParams(uint16_t bursts, uint32_t bytes, uint32_t srcGap, uint32_t dstGap, uint32_t /* rsv */)
        : size(bursts % 4096u << 4 | uint64_t{bytes % (1u << 21)} << 16), gaps(proxy::pack(srcGap, dstGap)) {}
    uint64_t size, gaps;
};

template <typename T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() = default;
    DataCopyPadExtParams(bool isPad, uint8_t left, uint8_t right, T value)
        : is_pad(isPad), word(proxy::pack(left, right) << 48), value(value) {}
    bool is_pad = false;
    uint64_t word = 0;
    T value{};
};

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
    const DataCopyPadExtParams<T>& pad)
{
    if (pad.is_pad) proxy::issue(proxy::bits_of(pad.value));
    PROXY_LOAD("r"(dst.address), "r"(src.address), "r"(params.size | pad.word), "r"(params.gaps));
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params)
{
    proxy::issue(dst.address, src.address, params.size, params.gaps);
}

inline uint64_t with_repeats(uint64_t strides, uint8_t repeats) { return strides | uint64_t{repeats} << 56; }

// The repeat form, with either kind of mask, and the count form. TYPES and OPERANDS are a template's and a
// call's first parameters, REGISTERS what the instruction takes of them, and BEFORE what precedes it.
#define PROXY_LIST(...) __VA_ARGS__
#define PROXY_OF(T) const LocalTensor<T>&
#define PROXY_REPEAT_FORM(Name, TYPES, OPERANDS, REGISTERS, Params, BEFORE)        \
    template <PROXY_LIST TYPES, bool isSetMask = true, typename Mask>              \
    void Name(PROXY_LIST OPERANDS, Mask mask, uint8_t repeats, const Params& params) \
    {                                                                              \
        BEFORE;                                                                    \
        proxy::set_mask<T, isSetMask>(mask);                                       \
        proxy::issue(PROXY_LIST REGISTERS, with_repeats(params.word, repeats));    \
    }
#define PROXY_FORMS(Name, TYPES, OPERANDS, REGISTERS, Params, BEFORE)                                      \
    PROXY_REPEAT_FORM(Name, TYPES, OPERANDS, REGISTERS, Params, BEFORE)                                    \
    template <PROXY_LIST TYPES>                                                                            \
    void Name(PROXY_LIST OPERANDS, uint32_t count)                                                         \
    {                                                                                                      \
        BEFORE;                                                                                            \
        proxy::counted(count, [&] { proxy::issue(PROXY_LIST REGISTERS, with_repeats(Params().word, 1)); }); \
    }
#define PROXY_UNARY(Name) \
    PROXY_FORMS(Name, (typename T), (PROXY_OF(T) dst, PROXY_OF(T) a), (dst.address, a.address), UnaryRepeatParams, )
#define PROXY_BINARY(Name)                                                           \
    PROXY_FORMS(Name, (typename T), (PROXY_OF(T) dst, PROXY_OF(T) a, PROXY_OF(T) b), \
        (dst.address, a.address, b.address), BinaryRepeatParams, )
#define PROXY_SCALAR(Name)                                                 \
    PROXY_FORMS(Name, (typename T), (PROXY_OF(T) dst, PROXY_OF(T) a, T b), \
        (dst.address, a.address, proxy::bits_of(b)), UnaryRepeatParams, )

PROXY_UNARY(Not)
PROXY_UNARY(Exp)
PROXY_UNARY(Ln)
PROXY_UNARY(Sqrt)
PROXY_UNARY(Abs)
PROXY_UNARY(Relu)
PROXY_UNARY(Reciprocal)
PROXY_UNARY(Rsqrt)
PROXY_BINARY(Add)
PROXY_BINARY(Sub)
PROXY_BINARY(Mul)
PROXY_BINARY(Div)
PROXY_BINARY(Max)
PROXY_BINARY(Min)
PROXY_BINARY(And)
PROXY_BINARY(Or)
PROXY_SCALAR(Adds)
PROXY_SCALAR(Muls)
PROXY_SCALAR(Maxs)
PROXY_SCALAR(Mins)
PROXY_SCALAR(ShiftLeft)
PROXY_SCALAR(ShiftRight)
PROXY_REPEAT_FORM(Copy, (typename T), (PROXY_OF(T) dst, PROXY_OF(T) a), (dst.address, a.address), CopyRepeatParams, )
PROXY_FORMS(Axpy, (typename T, typename U), (PROXY_OF(T) dst, PROXY_OF(U) a, U b),
    (dst.address, a.address, proxy::bits_of(b)), UnaryRepeatParams, )
PROXY_FORMS(Cast, (typename T, typename U), (PROXY_OF(T) dst, PROXY_OF(U) a, RoundMode), (dst.address, a.address),
    UnaryRepeatParams, )
PROXY_FORMS(SubReluCast, (typename T, typename U), (PROXY_OF(T) dst, PROXY_OF(U) a, PROXY_OF(U) b),
    (dst.address, a.address, b.address), BinaryRepeatParams, )
PROXY_FORMS(Compare, (typename T, typename U), (PROXY_OF(U) bits, PROXY_OF(T) a, PROXY_OF(T) b, CMPMODE),
    (bits.address, a.address, b.address), BinaryRepeatParams, )
PROXY_FORMS(CompareScalar, (typename T, typename U), (PROXY_OF(U) bits, PROXY_OF(T) a, T b, CMPMODE),
    (bits.address, a.address, proxy::bits_of(b)), UnaryRepeatParams, )

// Select's fourth operand goes through scratch memory into a special register: a Duplicate and two barriers.
inline void set_select_operand(uint64_t value)
{
    constexpr uint64_t scratch = 184 * 1024;
    proxy::set_mask(0, 32);
    proxy::issue(scratch, value, with_repeats(UnaryRepeatParams().word, 1));
    proxy::issue(), proxy::issue(scratch), proxy::issue();
}

PROXY_FORMS(Select, (typename T, typename U), (PROXY_OF(T) dst, PROXY_OF(U) bits, PROXY_OF(T) a, PROXY_OF(T) b, SELMODE),
    (dst.address, a.address, b.address), BinaryRepeatParams, set_select_operand(bits.address))
PROXY_FORMS(Select, (typename T, typename U), (PROXY_OF(T) dst, PROXY_OF(U) bits, PROXY_OF(T) a, T b, SELMODE),
    (dst.address, a.address, bits.address), BinaryRepeatParams, set_select_operand(proxy::bits_of(b)))

template <typename T, bool isSetMask = true, typename Mask>
void Duplicate(PROXY_OF(T) dst, T value, Mask mask, uint8_t repeats, uint16_t dstBlk, uint8_t dstRep)
{
    proxy::set_mask<T, isSetMask>(mask);
    proxy::issue(dst.address, proxy::bits_of(value), with_repeats(UnaryRepeatParams(dstBlk, 1, dstRep, 0).word, repeats));
}

template <typename T>
void Duplicate(PROXY_OF(T) dst, T value, int32_t count)
{
    proxy::counted(count, [&] { Duplicate<T, false>(dst, value, MASK_PLACEHOLDER, 1, 1, 8); });
}

template <typename T>
void Brcb(PROXY_OF(T) dst, PROXY_OF(T) src, uint8_t repeats, const BrcbRepeatParams& params)
{
    ResetMask();
    proxy::issue(dst.address, src.address, with_repeats(params.word, repeats));
}

template <typename T, typename Mask>
void Gather(PROXY_OF(T) dst, PROXY_OF(T) src, PROXY_OF(uint32_t) offsets, uint32_t base, Mask mask, uint8_t repeats,
    uint16_t dstRep)
{
    proxy::set_mask<T, true>(mask);
    proxy::issue(dst.address, offsets.address, with_repeats(proxy::pack(uint32_t(src.address + base), dstRep), repeats));
}

template <typename T>
void Gather(PROXY_OF(T) dst, PROXY_OF(T) src, PROXY_OF(uint32_t) offsets, uint32_t base, uint32_t count)
{
    const uint32_t lanes = 256 / sizeof(T), whole = count - count % lanes;
    if (whole > 0) Gather(dst, src, offsets, base, lanes, count / lanes, 8);
    if (whole < count) Gather(dst[whole], src, offsets[whole], base, count - whole, 1, 8);
}

template <typename T>
void GatherMask(PROXY_OF(T) dst, PROXY_OF(T) src, uint8_t pattern, bool reduceMode, uint32_t mask,
    const GatherMaskParams& params, uint64_t& kept)
{
    proxy::set_counter_mode(reduceMode), proxy::set_mask(0, mask);
    proxy::issue(dst.address, src.address, with_repeats(params.word, pattern));
    asm volatile("mov %0, #0" : "=r"(kept));
    SetMaskNorm();
}

struct TransDataTo5HDParams {
    TransDataTo5HDParams(bool dstHighHalf, bool srcHighHalf, uint8_t repeats, uint16_t dstRep, uint16_t srcRep)
        : word(with_repeats(proxy::pack(dstRep, srcRep, dstHighHalf, srcHighHalf), repeats)) {}
    uint64_t word;
};

// The address registers are written two entries at a time.
template <typename T>
void TransDataTo5HD(uint64_t dst[16], uint64_t src[16], const TransDataTo5HDParams& params)
{
    for (int i = 0; i < 16; i += 2) proxy::issue(dst[i], dst[i + 1], i), proxy::issue(src[i], src[i + 1], i);
    proxy::issue(params.word);
}

template <typename T, typename Bits>
void GatherMask(PROXY_OF(T) dst, PROXY_OF(T) src, PROXY_OF(Bits) bits, bool reduceMode, uint32_t mask,
    const GatherMaskParams& params, uint64_t& kept)
{
    GatherMask(dst, src, bits.address, reduceMode, mask, params, kept);
}

inline void Sort32(PROXY_OF(float) dst, PROXY_OF(float) keys, PROXY_OF(uint32_t) payloads, int32_t repeats)
{
    proxy::issue(dst.address, keys.address, payloads.address, with_repeats(0, repeats));
}

// The four addresses go in one register, in units of a record, and the four lengths in another.
template <typename T>
struct MrgSortSrcList {
    MrgSortSrcList(PROXY_OF(T) a, PROXY_OF(T) b, PROXY_OF(T) c, PROXY_OF(T) d)
        : word(proxy::pack(uint16_t(a.address / 8), uint16_t(b.address / 8), uint16_t(c.address / 8),
              uint16_t(d.address / 8))) {}
    uint64_t word;
};

struct MrgSort4Info {
    MrgSort4Info(const uint16_t n[4], bool stopWhenExhausted, uint16_t validBit, uint16_t repeats)
        : lengths(proxy::pack(n[0], n[1], n[2], n[3])),
          word(proxy::pack(uint8_t(repeats), uint8_t(validBit | stopWhenExhausted << 4))) {}
    uint64_t lengths, word;
};

inline void MrgSort(PROXY_OF(float) dst, const MrgSortSrcList<float>& lists, const MrgSort4Info& params)
{
    proxy::issue(dst.address, lists.word, params.lengths, params.word);
}

// The two families take the mask and the repeat count in opposite orders.
#define PROXY_REDUCE(Name, ...)                                                                               \
    template <typename T, bool isSetMask = true, typename Mask>                                               \
    void Name(PROXY_OF(T) dst, PROXY_OF(T) src, __VA_ARGS__, uint16_t dstRep, uint16_t srcBlk, uint16_t srcRep, \
        ReduceOrder = ReduceOrder::ORDER_ONLY_VALUE)                                                          \
    {                                                                                                         \
        proxy::set_mask<T, isSetMask>(mask);                                                                  \
        proxy::issue(dst.address, src.address, with_repeats(proxy::pack(dstRep, srcBlk, srcRep), repeats));   \
    }
PROXY_REDUCE(BlockReduceSum, int32_t repeats, Mask mask)
PROXY_REDUCE(BlockReduceMax, int32_t repeats, Mask mask)
PROXY_REDUCE(BlockReduceMin, int32_t repeats, Mask mask)
PROXY_REDUCE(WholeReduceSum, Mask mask, int32_t repeats)
PROXY_REDUCE(WholeReduceMax, Mask mask, int32_t repeats)
PROXY_REDUCE(WholeReduceMin, Mask mask, int32_t repeats)

}  // namespace AscendC
