// Which bytes a vector instruction touches: masks, repeats and strides.
#include "numbers.h"
#include "state.h"

namespace ascdsl_machine {
namespace {

#define ASCDSL_NAME(name) #name,
const char* const kOpNames[] = {ASCDSL_OPS(ASCDSL_NAME)};

const char* name_of(const Call& call) { return kOpNames[int(call.op)]; }
bool compares(const Call& call) { return call.op == Op::Compare || call.op == Op::CompareScalar; }
uint32_t lanes_of(const Call& call) { return kRepeat / maximum(size_of(call.to), size_of(call.from)); }

[[noreturn]] void unsupported(const Call& call) { fault("%s: no such form for these types", name_of(call)); }

// The lanes that the mask register enables in each repeat of an instruction.
struct Sweep {
    Sweep(const Call& call, const Mask& mask, uint32_t repeat_count) : lanes(lanes_of(call)), repeats(repeat_count)
    {
        if (mask.set && !compares(call)) set_mask(mask.words[1], mask.words[0]);
        if (compares(call) && core->counter_mode) fault("%s: not confirmed in counter mode", name_of(call));
        const Mask all(true, uint64_t{lanes});
        const bool full = core->counter_mode || compares(call);
        for (int i = 0; i < 2; ++i) words[i] = all.words[i] & (full ? ~0ULL : core->mask[i]);
        width = words[1] ? 128 - __builtin_clzll(words[1]) : words[0] ? 64 - __builtin_clzll(words[0]) : 0;
        contiguous = width == uint32_t(__builtin_popcountll(words[0]) + __builtin_popcountll(words[1]));
        last_width = width;
        if (core->counter_mode) {
            const uint64_t count = uint32_t(core->mask[0]);
            repeats = (count + lanes - 1) / lanes;
            last_width = count - uint64_t{repeats - 1} * lanes;
        }
        if (width == 0) repeats = 0;
    }

    bool enables(uint32_t lane) const { return words[lane / 64] >> lane % 64 & 1; }
    uint32_t width_of(uint32_t repeat) const { return repeat + 1 == repeats ? last_width : width; }

    uint32_t lanes, repeats;
    uint64_t words[2];
    uint32_t width, last_width;  // one past the highest enabled lane
    bool contiguous;
};

// A strided operand, checked to lie on chip.
struct Operand {
    Operand(const Call& call, const Sweep& sweep, uint32_t address, Type type, uint32_t block, uint32_t repeat)
        : size(size_of(type)), block_step(block * kBlock), repeat_step(repeat * kBlock)
    {
        const auto end = [&](uint64_t r) { return r * repeat_step + offset(sweep.width_of(r) - 1) + size; };
        const uint32_t last = sweep.repeats - 1;
        base = on_chip(name_of(call), address, maximum(end(last), end(last ? last - 1 : 0)));
    }

    size_t offset(uint32_t lane) const { return lane * size / kBlock * block_step + lane * size % kBlock; }
    uint8_t* start(uint32_t repeat) const { return base + repeat * repeat_step; }
    bool is_dense(const Sweep& sweep) const { return block_step == kBlock && repeat_step == sweep.lanes * size; }

    // The first lanes of a repeat, side by side: in place if they already are, and otherwise in `spare`.
    const uint8_t* read(uint32_t repeat, uint32_t lanes, uint8_t* spare) const
    {
        if (block_step == kBlock) return start(repeat);
        for (uint32_t block = 0; block * kBlock < lanes * size; ++block) {
            memcpy(spare + block * kBlock, start(repeat) + block * block_step, kBlock);
        }
        return spare;
    }

    void write(const Sweep& sweep, uint32_t repeat, const uint8_t* values) const
    {
        const uint32_t width = sweep.width_of(repeat), whole = sweep.contiguous ? width * size / kBlock : 0;
        for (uint32_t block = 0; block < whole; ++block) {
            memcpy(start(repeat) + block * block_step, values + block * kBlock, kBlock);
        }
        for (uint32_t lane = whole * kBlock / size; lane < width; ++lane) {
            if (!sweep.enables(lane)) continue;
            if (size == 4) memcpy(start(repeat) + offset(lane), values + lane * 4, 4);  // the usual case, inlined
            else memcpy(start(repeat) + offset(lane), values + lane * size, size);
        }
    }

    uint8_t* base;
    uint32_t size;
    size_t block_step, repeat_step;
};

bool has_second_source(const Call& call)
{
    return call.op <= Op::SubReluCast || call.op == Op::Compare || (call.op == Op::Select && !call.scalar);
}

template <typename T, Op op>
ASCDSL_INLINE float combine(float a, float b)
{
    return op == Op::Add ? rounded_to<T>(a + b) : op == Op::Max ? maximum(a, b) : minimum(a, b);
}

// A balanced tree over neighbours, from `from` values down to `to`.
template <typename T, Op op, size_t from, size_t to>
ASCDSL_INLINE void fold(const float* values, float* results)
{
    float halved[from / 2];
    float* next = from / 2 == to ? results : halved;
#pragma GCC unroll 1
    for (size_t i = 0; i < from / 2; ++i) next[i] = combine<T, op>(values[2 * i], values[2 * i + 1]);
    if constexpr (from / 2 > to) fold<T, op, from / 2, to>(halved, results);
}

template <typename T, Op op>
void reduce_as(const Call& call, const Sweep& sweep, const Strides& strides)
{
    constexpr uint32_t lanes = kRepeat / sizeof(T);
    const float identity = op == Op::Add ? 0.0f : op == Op::Max ? -__builtin_inff() : __builtin_inff();
    const bool whole = call.op >= Op::WholeReduceSum;
    const uint32_t results = whole ? 1 : 8, step = strides.repeat[0] * results;
    const uint32_t written = whole ? 1 : (sweep.width - 1) / (lanes / 8) + 1;
    T* dst = reinterpret_cast<T*>(on_chip(name_of(call), call.dst,
        (uint64_t{sweep.repeats - 1} * step + written) * sizeof(T), results * sizeof(T)));
    const Operand src(call, sweep, call.src0, call.from, strides.block[1], strides.repeat[1]);
    uint32_t enabled[lanes], live_blocks = 0;
    for (uint32_t lane = 0; lane < lanes; ++lane) {
        enabled[lane] = sweep.enables(lane);
        live_blocks |= enabled[lane] << lane / (lanes / 8);
    }
    alignas(kBlock) uint8_t spare[kRepeat] = {};
    for (uint32_t repeat = 0; repeat < sweep.repeats; ++repeat, dst += step) {
        const T* in = reinterpret_cast<const T*>(src.read(repeat, sweep.width, spare));
        float values[lanes], blocks[8], total;
        ASCDSL_EACH_LANE(i, lanes) {
            const float value = widen(in[i]);
            values[i] = enabled[i] ? value : identity;
        }
        fold<T, op, lanes, 8>(values, blocks);
        if (whole) {
            fold<T, op, 8, 1>(blocks, &total);
            put(*dst, total);
            continue;
        }
        for (uint32_t block = 0; block < 8; ++block) {
            if (live_blocks >> block & 1) put(dst[block], blocks[block]);  // a block with no lane writes nothing
        }
    }
}

template <typename T>
void gather_as(const Call& call, const Sweep& sweep, uint32_t dst_stride)
{
    const Operand dst(call, sweep, call.dst, call.to, 1, dst_stride);
    const Operand offsets(call, sweep, call.src1, Type::u32, 1, sweep.lanes * 4 / kBlock);
    const uint8_t* ub = core->on_chip;
    for (uint32_t repeat = 0; repeat < sweep.repeats; ++repeat) {
        T* to = reinterpret_cast<T*>(dst.start(repeat));
        const uint32_t* at = reinterpret_cast<const uint32_t*>(offsets.start(repeat));
        for (uint32_t lane = 0, width = sweep.width_of(repeat); lane < width; ++lane) {
            if (!sweep.contiguous && !sweep.enables(lane)) continue;
            const uint32_t address = call.src0 + at[lane];
            if (address >= kUbUsable || address % sizeof(T)) on_chip("Gather", address, sizeof(T), sizeof(T));
            memcpy(to + lane, ub + address, sizeof(T));
        }
    }
}

void require_16_or_32_bits(const Call& call)
{
    if (size_of(call.from) != 2 && size_of(call.from) != 4) unsupported(call);
}

}  // namespace

void run(const Call& call, const Mask& mask, uint32_t repeats, const Strides& strides)
{
    const Sweep sweep(call, mask, repeats);
    const Lanes compute = call.op == Op::Cast || call.op == Op::SubReluCast ? conversion(call) : arithmetic(call);
    if (!compute && call.op == Op::Cast) return;  // the chip issues no instruction
    if (!compute) unsupported(call);
    if (call.op == Op::Select) fill_with_garbage(core->on_chip + kUbUsable, 128);
    if (sweep.repeats == 0) return;

    const size_t total = size_t{sweep.repeats - 1} * sweep.lanes + sweep.last_width;
    if (compares(call) || call.op == Op::Select) on_chip(name_of(call), call.bits, (total + 7) / 8);
    // Where the instruction lacks an operand, another one stands in.
    const auto operand = [&](int index, uint32_t address, Type type) {
        return Operand(call, sweep, address, type, strides.block[index], strides.repeat[index]);
    };
    const Operand a = call.op == Op::Duplicate ? operand(0, call.dst, call.to) : operand(1, call.src0, call.from);
    const Operand b = has_second_source(call) ? operand(2, call.src1, call.from) : a;
    const Operand dst = compares(call) ? a : operand(0, call.dst, call.to);
    if (sweep.contiguous && sweep.width == sweep.lanes && dst.is_dense(sweep) && a.is_dense(sweep) &&
        b.is_dense(sweep)) {
        return compute(dst.base, a.base, b.base, total, 0, call);
    }

    alignas(kBlock) uint8_t spare[3][kRepeat];
    const bool in_place = compares(call) || (sweep.contiguous && dst.block_step == kBlock);
    for (uint32_t repeat = 0; repeat < sweep.repeats; ++repeat) {
        const uint32_t width = sweep.width_of(repeat);
        uint8_t* out = in_place ? dst.start(repeat) : spare[0];
        if (!in_place && call.op == Op::Axpy) memmove(out, dst.read(repeat, width, out), width * dst.size);
        compute(out, a.read(repeat, width, spare[1]), b.read(repeat, width, spare[2]), width,
            size_t{repeat} * sweep.lanes, call);
        if (!in_place) dst.write(sweep, repeat, out);
    }
}

void run_count(const Call& call, uint32_t count)
{
    const uint32_t lanes = lanes_of(call), source = lanes * size_of(call.from) / kBlock;
    const Strides dense{{1, 1, 1}, {lanes * size_of(call.to) / kBlock, source, source}};
    const Mask none(false, uint64_t{0});
    if (compares(call)) return run(call, none, count / lanes, dense);  // a partial repeat is skipped
    set_counter_mode(true);
    set_mask(0, count);
    run(call, none, 1, dense);
    set_counter_mode(false);
    reset_mask();
}

void broadcast(const Call& call, uint32_t repeats, const Strides& strides)
{
    require_16_or_32_bits(call);
    reset_mask();
    if (repeats == 0) return;
    const size_t size = size_of(call.from), block = strides.block[0] * kBlock, step = strides.repeat[0] * kBlock;
    const uint8_t* from = on_chip("Brcb", call.src0, repeats * 8 * size);
    uint8_t* to = on_chip("Brcb", call.dst, (repeats - 1) * step + 7 * block + kBlock);
    for (size_t i = 0; i < repeats * 8; ++i) {
        const uint32_t word = size == 4 ? reinterpret_cast<const uint32_t*>(from)[i]
                                        : reinterpret_cast<const uint16_t*>(from)[i] * 0x10001u;
        uint32_t* words = reinterpret_cast<uint32_t*>(to + i / 8 * step + i % 8 * block);
        for (size_t j = 0; j < kBlock / 4; ++j) words[j] = word;
    }
}

void gather(const Call& call, const Mask& mask, uint32_t repeats, uint32_t dst_stride, uint32_t src_bytes)
{
    require_16_or_32_bits(call);
    const Sweep sweep(call, mask, repeats);
    if (sweep.repeats == 0) return;
    // The vendor's CPU-debug mode wants this much, whatever the offsets.
    const uint32_t least = (sweep.repeats - 1) * kBlock + sweep.width * size_of(call.from);
    if (src_bytes < least) fault("Gather: a source of %u bytes, where its repeats need %u", src_bytes, least);
    (size_of(call.from) == 2 ? gather_as<uint16_t> : gather_as<uint32_t>)(call, sweep, dst_stride);
}

uint64_t pack(const Call& call, bool counted, uint32_t mask, uint32_t repeats, const Strides& strides)
{
    require_16_or_32_bits(call);
    if (counted || (call.mode != 1 && call.mode != 2)) fault("GatherMask: only even and odd lanes are modelled");
    set_counter_mode(false);
    const Sweep sweep(call, {true, uint64_t{128}}, repeats);
    set_mask(0, mask);
    if (repeats == 0) return 0;
    const Operand src(call, sweep, call.src0, call.from, strides.block[1], strides.repeat[1]);
    uint8_t* to = on_chip("GatherMask", call.dst, repeats * kRepeat / 2);
    alignas(kBlock) uint8_t spare[kRepeat];
    for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
        const uint8_t* from = src.read(repeat, sweep.lanes, spare) + (call.mode - 1) * src.size;
        for (uint32_t i = 0; i < kRepeat; i += 2 * src.size, to += src.size) {
            src.size == 4 ? memmove(to, from + i, 4) : memmove(to, from + i, 2);
        }
    }
    return uint64_t{repeats} * sweep.lanes / 2;
}

uint64_t filter(const Call& call, bool counted, uint32_t count, uint32_t repeats)
{
    if (!counted || repeats != 1 || count == 0 || size_of(call.from) != 4) {
        fault("GatherMask: with bits, only one counted repeat of 32-bit elements is modelled");
    }
    set_counter_mode(false);
    set_mask(0, count);
    const uint8_t* bits = on_chip("GatherMask", call.bits, (count + 7) / 8);
    const uint8_t* from = on_chip("GatherMask", call.src0, count * 4ULL);
    uint8_t* to = on_chip("GatherMask", call.dst, count * 4ULL);
    uint64_t kept = 0;
    for (uint32_t i = 0; i < count; ++i) {
        if (bits[i / 8] >> i % 8 & 1) memmove(to + 4 * kept++, from + 4 * i, 4);
    }
    fill_with_garbage(to + 4 * kept, 4 * (count - kept));  // no source says what is left there
    return kept;
}

void* scalar(uint32_t address, uint32_t bytes) { return on_chip("GetValue or SetValue", address, bytes, bytes); }

void transpose(Type type, const uint64_t* dst, const uint64_t* src, const Squares& squares)
{
    const uint32_t size = size_of(type);
    if (type == Type::other || type == Type::bf16 || size == 8) fault("TransDataTo5HD: no form for this type");
    for (uint32_t repeat = 0; repeat < squares.repeats; ++repeat) {
        const uint32_t steps = squares.repeats == 1 ? 1 : repeat;  // a single repeat adds the strides once
        uint8_t* blocks[2][16];
        for (int side = 0; side < 2; ++side) {
            for (int i = 0; i < 16; ++i) {
                const uint32_t address = (side ? src : dst)[i] + steps * squares.stride[side] * kBlock;
                blocks[side][i] = on_chip("TransDataTo5HD", address, kBlock) + 16 * (size == 1 && squares.high_half[side]);
            }
        }
        for (int i = 0; i < 16; ++i) {
            if (size == 4) {
                for (int j = 0; j < 8; ++j) memcpy(blocks[0][2 * j + i / 8] + i % 8 * 4, blocks[1][i] + j * 4, 4);
            } else if (size == 2) {
                for (int j = 0; j < 16; ++j) memcpy(blocks[0][j] + i * 2, blocks[1][i] + j * 2, 2);
            } else {
                for (int j = 0; j < 16; ++j) blocks[0][j][i] = blocks[1][i][j];
            }
        }
    }
}

void reduce(const Call& call, const Mask& mask, uint32_t repeats, const Strides& strides)
{
    if (call.from != Type::f16 && call.from != Type::f32) unsupported(call);
    if (call.mode || core->counter_mode) fault("%s: indices and counter mode are not modelled", name_of(call));
    const Sweep sweep(call, mask, repeats);
    static constexpr decltype(&reduce_as<half, Op::Add>) table[2][3] = {
        {reduce_as<half, Op::Add>, reduce_as<half, Op::Max>, reduce_as<half, Op::Min>},
        {reduce_as<float, Op::Add>, reduce_as<float, Op::Max>, reduce_as<float, Op::Min>},
    };
    const int sum_max_or_min = (int(call.op) - int(Op::BlockReduceSum)) % 3;
    if (sweep.repeats) table[call.from == Type::f32][sum_max_or_min](call, sweep, strides);
}

}  // namespace ascdsl_machine
