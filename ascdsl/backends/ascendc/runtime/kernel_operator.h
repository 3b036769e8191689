// The part of the Ascend C API that ascdsl emits, for the host's CPU. It models Atlas A2 and A3.
//
// Parameters and fields have the vendor's types, so a value that would wrap on the chip wraps here.
// Every kernel includes this file, so it only forwards to the optimised code behind machine.h.
#pragma once

#include "machine.h"

#define __NPU_ARCH__ 2201
#define __global__
#define __aicore__
#define __gm__
#define GM_ADDR uint8_t*
#define KERNEL_TASK_TYPE_DEFAULT(type) ::ascdsl_machine::declare(type)
#define ASCDSL_LAUNCH(kernel, cores, stream, ...) \
    ((void)(stream), ::ascdsl_machine::launch(cores, [&] { kernel(__VA_ARGS__); }))

enum pipe_t { PIPE_V = 1, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX = 10 };

namespace AscendC {

namespace machine = ::ascdsl_machine;
using machine::CMPMODE;
using machine::HardEvent;
using machine::RoundMode;
using machine::ToBfloat16;

enum class TPosition { VECCALC, A1, A2, B2, CO1 };  // in the order of machine::Memory
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class MaskMode { NORMAL, COUNTER };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE = 1, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
constexpr uint64_t MASK_PLACEHOLDER = 0;

inline int64_t GetBlockIdx() { return machine::core_index(); }

template <typename T>
struct LocalTensor {
    LocalTensor(TPosition, uint32_t address, uint32_t elements) : address(address), bytes(elements * sizeof(T)) {}
    LocalTensor(uint32_t address, uint32_t bytes) : address(address), bytes(bytes) {}
    uint32_t address, bytes;
    void SetSize(uint32_t elements) { bytes = elements * sizeof(T); }
    LocalTensor operator[](uint32_t offset) const
    {
        const uint32_t skipped = machine::offset_within(offset * sizeof(T), bytes);
        return {address + skipped, bytes - skipped};
    }
    uint64_t GetPhyAddr() const { return address; }
    template <typename U>
    LocalTensor<U> ReinterpretCast() const { return {address, bytes}; }
    T GetValue(uint32_t offset) const { return element(offset); }
    void SetValue(uint32_t offset, T value) const { element(offset) = value; }
    T& element(uint64_t offset) const
    {
        return *static_cast<T*>(machine::scalar(address + machine::offset_within(offset * sizeof(T), bytes), sizeof(T)));
    }
};

template <typename T>
struct GlobalTensor {
    T* base = nullptr;
    uint64_t start = 0;  // in bytes
    void SetGlobalBuffer(T* buffer) { base = buffer, start = 0; }
    void SetL2CacheHint(CacheMode) {}
    GlobalTensor operator[](uint64_t offset) const { return {base, start + offset * sizeof(T)}; }
    T* GetPhyAddr(uint64_t offset) const { return base + start / sizeof(T) + offset; }
    T GetValue(uint64_t offset) const
    {
        return *static_cast<T*>(machine::memory(base, start + offset * sizeof(T), sizeof(T)));
    }
};

// Instructions run in program order here, so a barrier has nothing to do and flags are only counted.
template <pipe_t>
void PipeBarrier() {}
template <HardEvent event>
void SetFlag(int32_t id) { machine::move_flag(event, id, true); }
template <HardEvent event>
void WaitFlag(int32_t id) { machine::move_flag(event, id, false); }

inline void SetAtomicNone() {}
inline void SetMaskCount() { machine::set_counter_mode(true); }
inline void SetMaskNorm() { machine::set_counter_mode(false); }
inline void ResetMask() { machine::reset_mask(); }
template <typename T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) { machine::set_mask(high, low); }

struct UnaryRepeatParams {
    UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep)
        : steps{{dstBlk, srcBlk}, {dstRep, srcRep}} {}
    machine::Strides steps;
};

struct BinaryRepeatParams {
    BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep, uint8_t src0Rep,
        uint8_t src1Rep)
        : steps{{dstBlk, src0Blk, src1Blk}, {dstRep, src0Rep, src1Rep}} {}
    machine::Strides steps;
};

struct CopyRepeatParams {
    CopyRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint16_t dstRep, uint16_t srcRep)
        : steps{{dstBlk, srcBlk}, {dstRep % 4096u, srcRep % 4096u}} {}
    machine::Strides steps;
};

struct BrcbRepeatParams {
    BrcbRepeatParams(uint16_t dstBlk, uint16_t dstRep) : steps{{dstBlk}, {dstRep}} {}
    machine::Strides steps;
};

struct GatherMaskParams {
    GatherMaskParams(uint8_t src0Blk, uint16_t repeatTimes, uint16_t src0Rep, uint8_t /* patternRep */)
        : steps{{1, src0Blk}, {8, src0Rep}}, repeats(repeatTimes) {}
    machine::Strides steps;
    uint16_t repeats;
};

struct TransDataTo5HDParams {
    TransDataTo5HDParams(bool dstHighHalf, bool srcHighHalf, uint8_t repeats, uint16_t dstRep, uint16_t srcRep)
        : squares{{dstHighHalf, srcHighHalf}, repeats, {dstRep, srcRep}} {}
    machine::Squares squares;
};

struct DataCopyExtParams {
    DataCopyExtParams(uint16_t count, uint32_t bytes, uint32_t srcGap, uint32_t dstGap, uint32_t /* rsv */)
        : bursts{count % 4096u, bytes % (1u << 21), srcGap, dstGap} {}
    machine::Bursts bursts;
};

template <typename T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() = default;
    DataCopyPadExtParams(bool isPad, uint8_t left, uint8_t right, T value)
        : is_pad(isPad), left(left), right(right), value(value) {}
    bool is_pad = false;
    uint8_t left = 0, right = 0;
    T value{};
};

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
    const DataCopyPadExtParams<T>& pad)
{
    const machine::Padding padding{pad.left, pad.right, sizeof(T), pad.is_pad ? &pad.value : nullptr};
    machine::load(dst.address, src.base, src.start, params.bursts, padding);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params)
{
    machine::store(dst.base, dst.start, src.address, params.bursts);
}

// Each of these defines the repeat form with a contiguous and with a bitwise mask, and the count form.
// TYPES and OPERANDS are a template's and a call's first parameters; CALL makes a machine::Call of them.
#define ASCDSL_LIST(...) __VA_ARGS__
#define ASCDSL_REPEAT_FORM(Name, TYPES, OPERANDS, CALL, MASK, Params)                              \
    template <ASCDSL_LIST TYPES, bool isSetMask = true>                                            \
    void Name(ASCDSL_LIST OPERANDS, MASK, uint8_t repeats, const Params& params)                   \
    {                                                                                              \
        machine::run({machine::Op::Name, ASCDSL_LIST CALL}, {isSetMask, mask}, repeats, params.steps); \
    }
#define ASCDSL_FORMS(Name, TYPES, OPERANDS, CALL, Params, Count)                                   \
    ASCDSL_REPEAT_FORM(Name, TYPES, OPERANDS, CALL, uint64_t mask, Params)                         \
    ASCDSL_REPEAT_FORM(Name, TYPES, OPERANDS, CALL, uint64_t mask[], Params)                       \
    template <ASCDSL_LIST TYPES>                                                                   \
    void Name(ASCDSL_LIST OPERANDS, Count count)                                                   \
    {                                                                                              \
        machine::run_count({machine::Op::Name, ASCDSL_LIST CALL}, count);                          \
    }
#define ASCDSL_OF(T) const LocalTensor<T>&
#define ASCDSL_TYPES(Dst, Src) machine::type_of<Dst>, machine::type_of<Src>

#define ASCDSL_UNARY(Name)                                                 \
    ASCDSL_FORMS(Name, (typename T), (ASCDSL_OF(T) dst, ASCDSL_OF(T) src), \
        (ASCDSL_TYPES(T, T), dst.address, src.address), UnaryRepeatParams, int32_t)
#define ASCDSL_BINARY(Name)                                                                \
    ASCDSL_FORMS(Name, (typename T), (ASCDSL_OF(T) dst, ASCDSL_OF(T) a, ASCDSL_OF(T) b),   \
        (ASCDSL_TYPES(T, T), dst.address, a.address, b.address), BinaryRepeatParams, int32_t)
#define ASCDSL_SCALAR(Name)                                                                 \
    ASCDSL_FORMS(Name, (typename T), (ASCDSL_OF(T) dst, ASCDSL_OF(T) src, const T& scalar), \
        (ASCDSL_TYPES(T, T), dst.address, src.address, 0, &scalar), UnaryRepeatParams, int32_t)

ASCDSL_UNARY_OPS(ASCDSL_UNARY)
ASCDSL_BINARY_OPS(ASCDSL_BINARY)
ASCDSL_SCALAR_OPS(ASCDSL_SCALAR)
ASCDSL_FORMS(Axpy, (typename T, typename U), (ASCDSL_OF(T) dst, ASCDSL_OF(U) src, const U& scalar),
    (ASCDSL_TYPES(T, U), dst.address, src.address, 0, &scalar), UnaryRepeatParams, int32_t)
ASCDSL_FORMS(Cast, (typename T, typename U), (ASCDSL_OF(T) dst, ASCDSL_OF(U) src, RoundMode mode),
    (ASCDSL_TYPES(T, U), dst.address, src.address, 0, nullptr, int(mode)), UnaryRepeatParams, uint32_t)
ASCDSL_FORMS(SubReluCast, (typename T, typename U), (ASCDSL_OF(T) dst, ASCDSL_OF(U) a, ASCDSL_OF(U) b),
    (ASCDSL_TYPES(T, U), dst.address, a.address, b.address), BinaryRepeatParams, uint32_t)
ASCDSL_FORMS(Compare, (typename T, typename U),
    (ASCDSL_OF(U) bits, ASCDSL_OF(T) a, ASCDSL_OF(T) b, CMPMODE mode),
    (ASCDSL_TYPES(U, T), 0, a.address, b.address, nullptr, int(mode), bits.address), BinaryRepeatParams, uint32_t)
ASCDSL_FORMS(CompareScalar, (typename T, typename U), (ASCDSL_OF(U) bits, ASCDSL_OF(T) a, T b, CMPMODE mode),
    (ASCDSL_TYPES(U, T), 0, a.address, 0, &b, int(mode), bits.address), UnaryRepeatParams, uint32_t)
ASCDSL_FORMS(Select, (typename T, typename U),
    (ASCDSL_OF(T) dst, ASCDSL_OF(U) bits, ASCDSL_OF(T) a, ASCDSL_OF(T) b, SELMODE mode),
    (ASCDSL_TYPES(T, T), dst.address, a.address, b.address, nullptr, int(mode), bits.address),
    BinaryRepeatParams, uint32_t)
ASCDSL_FORMS(Select, (typename T, typename U),
    (ASCDSL_OF(T) dst, ASCDSL_OF(U) bits, ASCDSL_OF(T) a, T b, SELMODE mode),
    (ASCDSL_TYPES(T, T), dst.address, a.address, 0, &b, int(mode), bits.address), BinaryRepeatParams, uint32_t)

#define ASCDSL_WITH_EITHER_MASK(DEFINE, Name, Contiguous) \
    DEFINE(Name, Contiguous mask) DEFINE(Name, uint64_t mask[])

#define ASCDSL_COPY(Name, MASK)                                                \
    ASCDSL_REPEAT_FORM(Name, (typename T), (ASCDSL_OF(T) dst, ASCDSL_OF(T) src), \
        (ASCDSL_TYPES(T, T), dst.address, src.address), MASK, CopyRepeatParams)
ASCDSL_WITH_EITHER_MASK(ASCDSL_COPY, Copy, uint64_t)

#define ASCDSL_DUPLICATE(Name, MASK)                                                                      \
    template <typename T, bool isSetMask = true>                                                          \
    void Name(ASCDSL_OF(T) dst, const T& scalar, MASK, uint8_t repeats, uint16_t dstBlk, uint8_t dstRep)  \
    {                                                                                                     \
        machine::run({machine::Op::Name, ASCDSL_TYPES(T, T), dst.address, 0, 0, &scalar},                 \
            {isSetMask, mask}, repeats, {{dstBlk}, {dstRep}});                                            \
    }
ASCDSL_WITH_EITHER_MASK(ASCDSL_DUPLICATE, Duplicate, uint64_t)

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int32_t count)
{
    machine::run_count({machine::Op::Duplicate, ASCDSL_TYPES(T, T), dst.address, 0, 0, &scalar}, count);
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeats, const BrcbRepeatParams& params)
{
    machine::broadcast({machine::Op::Brcb, ASCDSL_TYPES(T, T), dst.address, src.address}, repeats, params.steps);
}

#define ASCDSL_GATHER(Name, MASK)                                                                       \
    template <typename T>                                                                               \
    void Name(ASCDSL_OF(T) dst, ASCDSL_OF(T) src, ASCDSL_OF(uint32_t) offsets, uint32_t base, MASK,     \
        uint8_t repeats, uint16_t dstRep)                                                               \
    {                                                                                                   \
        machine::gather({machine::Op::Name, ASCDSL_TYPES(T, T), dst.address, src.address + base,        \
            offsets.address}, {true, mask}, repeats, dstRep, src.bytes);                                \
    }
ASCDSL_WITH_EITHER_MASK(ASCDSL_GATHER, Gather, uint64_t)

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
    uint32_t base, uint32_t count)
{
    const uint32_t lanes = 256 / sizeof(T), whole = count - count % lanes;
    Gather(dst, src, offsets, base, lanes, static_cast<uint8_t>(count / lanes), 8);
    if (whole < count) Gather(dst[whole], src, offsets[whole], base, count - whole, 1, 8);
}

template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool reduceMode,
    uint32_t mask, const GatherMaskParams& params, uint64_t& kept)
{
    kept = machine::pack({machine::Op::GatherMask, ASCDSL_TYPES(T, T), dst.address, src.address, 0, nullptr, pattern},
        reduceMode, mask, params.repeats, params.steps);
}

template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& bits,
    bool reduceMode, uint32_t mask, const GatherMaskParams& params, uint64_t& kept)
{
    kept = machine::filter({machine::Op::GatherMask, ASCDSL_TYPES(T, T), dst.address, src.address, 0, nullptr, 0,
        bits.address}, reduceMode, mask, params.repeats);
}

template <typename T>
void TransDataTo5HD(uint64_t dst[16], uint64_t src[16], const TransDataTo5HDParams& params)
{
    machine::transpose(machine::type_of<T>, dst, src, params.squares);
}

inline void Sort32(ASCDSL_OF(float) dst, ASCDSL_OF(float) keys, ASCDSL_OF(uint32_t) payloads, int32_t repeats)
{
    machine::sort32(dst.address, keys.address, payloads.address, repeats);
}

template <typename T>
struct MrgSortSrcList {
    MrgSortSrcList(ASCDSL_OF(T) a, ASCDSL_OF(T) b, ASCDSL_OF(T) c, ASCDSL_OF(T) d)
        : address{a.address, b.address, c.address, d.address} {}
    uint32_t address[4];
};

struct MrgSort4Info {
    MrgSort4Info(const uint16_t lengths[4], bool stopWhenExhausted, uint16_t validBit, uint16_t repeats)
        : lists{{}, {lengths[0], lengths[1], lengths[2], lengths[3]}, stopWhenExhausted, validBit, repeats % 256u} {}
    machine::Lists lists;
};

inline void MrgSort(ASCDSL_OF(float) dst, const MrgSortSrcList<float>& sources, MrgSort4Info params)
{
    for (int i = 0; i < 4; ++i) params.lists.address[i] = sources.address[i];
    machine::merge(dst.address, params.lists);
}

// The two families take the mask and the repeat count in opposite orders.
#define ASCDSL_REDUCE(Name, PARAMETERS, ORDER, order)                                                     \
    template <typename T, bool isSetMask = true>                                                          \
    void Name(ASCDSL_OF(T) dst, ASCDSL_OF(T) src, ASCDSL_LIST PARAMETERS, int32_t dstRep, int32_t srcBlk, \
        int32_t srcRep ASCDSL_LIST ORDER)                                                                 \
    {                                                                                                     \
        const bool indices = order != ReduceOrder::ORDER_ONLY_VALUE;                                      \
        machine::reduce({machine::Op::Name, ASCDSL_TYPES(T, T), dst.address, src.address, 0, nullptr,     \
            indices}, machine::Mask(isSetMask, mask), uint8_t(repeats),                                   \
            {{1, uint16_t(srcBlk)}, {uint16_t(dstRep), uint16_t(srcRep)}});                               \
    }
#define ASCDSL_BLOCK(Name, MASK) ASCDSL_REDUCE(Name, (int32_t repeats, MASK), (), ReduceOrder::ORDER_ONLY_VALUE)
#define ASCDSL_SUM(Name, MASK) ASCDSL_REDUCE(Name, (MASK, int32_t repeats), (), ReduceOrder::ORDER_ONLY_VALUE)
#define ASCDSL_EXTREME(Name, MASK) \
    ASCDSL_REDUCE(Name, (MASK, int32_t repeats), (, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX), order)
ASCDSL_WITH_EITHER_MASK(ASCDSL_BLOCK, BlockReduceSum, int32_t)
ASCDSL_WITH_EITHER_MASK(ASCDSL_BLOCK, BlockReduceMax, int32_t)
ASCDSL_WITH_EITHER_MASK(ASCDSL_BLOCK, BlockReduceMin, int32_t)
ASCDSL_WITH_EITHER_MASK(ASCDSL_SUM, WholeReduceSum, int32_t)
ASCDSL_WITH_EITHER_MASK(ASCDSL_EXTREME, WholeReduceMax, int32_t)
ASCDSL_WITH_EITHER_MASK(ASCDSL_EXTREME, WholeReduceMin, int32_t)

}  // namespace AscendC

#include "cube_operator.h"
