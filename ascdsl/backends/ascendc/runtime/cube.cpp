// A cube core's instructions, element by element, in the layouts that the vendor documents.
#include <algorithm>
#include <vector>

#include "numbers.h"
#include "state.h"

namespace ascdsl_machine {

namespace {

constexpr uint32_t kSide = 16, kFractal = 512;

uint32_t ceil_div(uint32_t a, uint32_t b) { return (a + b - 1) / b; }

// The host's address of these bytes, after checking which memory they lie in, and where.
uint8_t* bytes_in(const char* user, Memory memory, uint32_t address, uint64_t bytes, uint32_t alignment)
{
    static const char* const names[] = {"UB", "L1", "L0A", "L0B", "L0C"};
    const uint32_t start = address % kMemoryPitch, size = kMemoryBytes[int(memory)];
    if (!core->is_cube) fault("%s runs only on a cube core", user);
    if (Memory(address / kMemoryPitch) != memory) fault("%s: an operand must lie in %s", user, names[int(memory)]);
    if (start % alignment) fault("%s: %s address %u is not a multiple of %u", user, names[int(memory)], start, alignment);
    if (start + bytes > size) fault("%s: it passes the end of %s", user, names[int(memory)]);
    uint8_t* base = core->on_chip;
    for (int before = int(Memory::L1); before < int(memory); ++before) base += kMemoryBytes[before];
    return base + start;
}

uint8_t* in_l1(const char* user, uint32_t address, uint64_t bytes)
{
    return bytes_in(user, Memory::L1, address, bytes, kBlock);
}

bool is_left(uint32_t address) { return Memory(address / kMemoryPitch) == Memory::L0A; }

uint8_t* in_l0(const char* user, uint32_t address, uint64_t fractals)
{
    return bytes_in(user, is_left(address) ? Memory::L0A : Memory::L0B, address, fractals * kFractal, kFractal);
}

// Where a row of the left operand, or a column of the right, has byte `depth` of the summed axis.
uint32_t in_left(uint32_t row, uint32_t depth, uint32_t fractals_in_a_row)
{
    return (row / kSide * fractals_in_a_row + depth / kBlock) * kFractal + row % kSide * kBlock + depth % kBlock;
}

uint32_t in_right(uint32_t column, uint32_t depth, uint32_t fractals_in_a_row)
{
    return depth / kBlock * fractals_in_a_row * kFractal + column * kBlock + depth % kBlock;
}

template <typename T>
void transpose_into_l0(uint8_t* to, bool left, const uint8_t* from, const Window& w)
{
    const uint32_t along_k = w.rows * sizeof(T) / kBlock, across = ceil_div(w.columns, kSide);
    for (uint32_t column = 0; column < w.columns; ++column) {
        const uint32_t byte = (w.first_column + column) * sizeof(T);
        const uint8_t* line = from + (byte / kBlock * w.strip_rows + w.first_row) * kBlock + byte % kBlock;
        for (uint32_t row = 0; row < w.rows; ++row) {
            const uint32_t depth = row * sizeof(T);
            memcpy(to + (left ? in_left(column, depth, along_k) : in_right(column, depth, across)),
                line + row * kBlock, sizeof(T));
        }
    }
}

float add(float sum, float terms) { return sum + terms; }
int32_t add(int32_t sum, int32_t terms) { return std::clamp<int64_t>(int64_t{sum} + terms, INT32_MIN, INT32_MAX); }

// It sums whole blocks along k, padding included, which is the less forgiving reading of the sources.
template <typename T, typename Sum>
void multiply_as(const Product& p)
{
    constexpr uint32_t group = kBlock / sizeof(T);
    const uint32_t m1 = ceil_div(p.m, kSide), n1 = ceil_div(p.n, kSide), k1 = ceil_div(p.k, group);
    const uint32_t pitch = p.k_aligned ? (k1 + 1) / 2 * 2 : k1, columns = n1 * kSide;
    const uint8_t* a = bytes_in("Mmad", Memory::L0A, p.left, uint64_t{(m1 - 1) * pitch + k1} * kFractal, kFractal);
    const uint8_t* b = bytes_in("Mmad", Memory::L0B, p.right, uint64_t{k1} * n1 * kFractal, kFractal);
    Sum* c = reinterpret_cast<Sum*>(bytes_in("Mmad", Memory::L0C, p.sums, uint64_t{m1} * n1 * 1024, 1024));
    const auto value = [](const uint8_t* at) { return Sum(widen(*reinterpret_cast<const T*>(at))); };
    std::vector<Sum> right(group * columns);
    for (uint32_t block = 0; block < k1; ++block) {
        for (uint32_t j = 0; j < columns; ++j) {
            const uint8_t* line = b + in_right(j, block * kBlock, n1);
            for (uint32_t e = 0; e < group; ++e) right[e * columns + j] = value(line + e * sizeof(T));
        }
        for (uint32_t i = 0; i < m1 * kSide; ++i) {
            Sum left[group];
            for (uint32_t e = 0; e < group; ++e) left[e] = value(a + in_left(i, block * kBlock, pitch) + e * sizeof(T));
            for (uint32_t strip = 0; strip < n1; ++strip) {
                Sum terms[kSide] = {}, *sums = c + (strip * m1 * kSide + i) * kSide;
                for (uint32_t e = 0; e < group; ++e) {
                    ASCDSL_EACH_LANE(j, kSide) terms[j] += left[e] * right[e * columns + strip * kSide + j];
                }
                if (p.restart && block == 0) memset(sums, 0, sizeof terms);
                ASCDSL_EACH_LANE(j, kSide) sums[j] = add(sums[j], terms[j]);
            }
        }
    }
}

template <typename T, typename Sum>
void store_as(void* tensor, uint64_t start, uint32_t src, const Matrix& m)
{
    const uint64_t lines = uint64_t{ceil_div(m.columns, kSide) - 1} * m.strip_rows + m.rows;
    const Sum* from = reinterpret_cast<Sum*>(bytes_in("Fixpipe", Memory::L0C, src, lines * 64, 64));
    T* to = static_cast<T*>(memory(tensor, start, (uint64_t{m.rows - 1} * m.pitch + m.columns) * sizeof(T)));
    for (uint64_t i = 0; i < m.rows; ++i) {
        for (uint32_t j = 0; j < m.columns; ++j) {
            put(to[i * m.pitch + j], from[(j / kSide * m.strip_rows + i) * kSide + j % kSide]);
        }
    }
}

}  // namespace

void load_row_major(uint32_t dst, void* tensor, uint64_t start, uint32_t item, const Matrix& m)
{
    if (m.rows == 0 || m.columns == 0) return;
    if (m.pitch == 0 || m.rows > 16384 || m.strip_rows < m.rows || m.strip_rows > 16384) fault("Nd2Nz: an illegal field");
    const uint32_t length = m.columns * item, strips = ceil_div(length, kBlock);
    uint8_t* to = in_l1("Nd2Nz", dst, (uint64_t{strips - 1} * m.strip_rows + m.rows) * kBlock);
    auto* from = static_cast<uint8_t*>(memory(tensor, start, uint64_t{m.rows - 1} * m.pitch * item + length));
    for (uint64_t row = 0; row < m.rows; ++row) {
        memset(to + ((strips - 1) * m.strip_rows + row) * kBlock, 0, kBlock);
        for (uint32_t at = 0; at < length; at += kBlock) {
            memcpy(to + at * m.strip_rows + row * kBlock, from + row * m.pitch * item + at, std::min(kBlock, length - at));
        }
    }
}

void load_blocks(uint32_t dst, void* tensor, uint64_t start, const Bursts& b)
{
    for (uint64_t burst = 0; burst < b.count && b.bytes > 0; ++burst) {
        memcpy(in_l1("DataCopy", dst + burst * (b.bytes + b.dst_gap * kBlock), b.bytes),
            memory(tensor, start + burst * (b.bytes + b.src_gap * kBlock), b.bytes), b.bytes);
    }
}

void fill_l1(uint32_t dst, uint32_t repeats, uint32_t blocks, uint32_t gap, uint32_t word)
{
    if (std::max({repeats, blocks, gap}) > 32767) fault("InitConstValue: a count above 32767");
    for (uint32_t repeat = 0; repeat < repeats && blocks > 0; ++repeat) {
        uint8_t* to = in_l1("InitConstValue", dst + repeat * (blocks + gap) * kBlock, blocks * kBlock);
        std::fill_n(reinterpret_cast<uint32_t*>(to), blocks * kBlock / sizeof word, word);
    }
}

void load_fractals(uint32_t dst, uint32_t src, uint32_t repeats, uint32_t stride, uint32_t gap)
{
    for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
        memcpy(in_l0("LoadData", dst + repeat * (gap + 1) * kFractal, 1),
            in_l1("LoadData", src + repeat * stride * kFractal, kFractal), kFractal);
    }
}

void load_squares(uint32_t dst, uint32_t src, uint32_t repeats, uint32_t stride, uint32_t gap, uint32_t half_gap)
{
    const char* user = "LoadDataWithTranspose";
    for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
        const uint8_t* from = in_l1(user, src + repeat * stride * 2 * kFractal, 2 * kFractal);
        for (uint32_t half = 0; half < 2; ++half) {
            uint8_t* to = in_l0(user, dst + (repeat * (gap + 1) + half * (half_gap + 1)) * kFractal, 1);
            for (uint32_t at = 0; at < kFractal; ++at) to[at] = from[at % kBlock * kBlock + half * kSide + at / kBlock];
        }
    }
}

void load_window(uint32_t dst, uint32_t src, uint32_t item, const Window& w)
{
    if (w.rows == 0 || w.columns == 0) return;
    const uint32_t strips = w.columns * item / kBlock, first_strip = w.first_column * item / kBlock;
    const bool turns = w.transpose || !is_left(dst);
    if (w.rows % kSide || w.columns * item % kBlock || w.first_column * item % kBlock || (turns && item == 1) ||
        w.first_row + w.rows > w.strip_rows || w.first_column + w.columns > w.width || w.strip_rows > 32767) {
        fault("LoadData: an illegal field of LoadData3DParamsV2");
    }
    const uint64_t lines = uint64_t{first_strip + strips - 1} * w.strip_rows + w.first_row + w.rows;
    const uint8_t* from = in_l1("LoadData", src, lines * kBlock);
    if (turns) {
        uint8_t* to = in_l0("LoadData", dst, ceil_div(w.columns, kSide) * (w.rows * item / kBlock));
        return (item == 2 ? transpose_into_l0<uint16_t> : transpose_into_l0<uint32_t>)(to, is_left(dst), from, w);
    }
    uint8_t* to = in_l0("LoadData", dst, w.rows / kSide * strips);
    for (uint32_t strip = 0; strip < strips; ++strip) {
        for (uint32_t row = 0; row < w.rows; row += kSide) {
            const uint8_t* fractal = from + ((first_strip + strip) * w.strip_rows + w.first_row + row) * kBlock;
            memcpy(to + in_left(row, strip * kBlock, strips), fractal, kFractal);
        }
    }
}

void multiply(Type type, Type sum, const Product& p)
{
    if (p.m == 0 || p.n == 0 || p.k == 0) return;
    if (p.m == 1 || std::max({p.m, p.n, p.k}) > 4095) fault("Mmad: m = %u, n = %u, k = %u", p.m, p.n, p.k);
    if (sum != (type == Type::i8 ? Type::i32 : Type::f32)) fault("Mmad: the sums have the wrong type");
    switch (type) {
        case Type::f16: return multiply_as<half, float>(p);
        case Type::bf16: return multiply_as<bfloat16_t, float>(p);
        case Type::i8: return multiply_as<int8_t, int32_t>(p);
        case Type::f32:
            if (core->shortens_f32) fault("Mmad: an earlier kernel may have left the HF32 mode on");
            return multiply_as<float, float>(p);
        default: fault("Mmad: the chip cannot multiply this type");
    }
}

void set_hf32_mode(bool on) { core->shortens_f32 = on; }

void store_sums(void* tensor, uint64_t start, uint32_t src, Type to, Type from, QuantMode_t mode, const Matrix& m)
{
    if (m.rows == 0 || m.columns == 0) return;
    if (m.rows > 8192 || m.columns > 4095 || m.pitch == 0) fault("Fixpipe: an illegal field");
    if (mode == NoQuant && to == from) return store_as<uint32_t, uint32_t>(tensor, start, src, m);
    if (mode == F322F16 && to == Type::f16 && from == Type::f32) return store_as<half, float>(tensor, start, src, m);
    if (mode == F322BF16 && to == Type::bf16 && from == Type::f32) return store_as<bfloat16_t, float>(tensor, start, src, m);
    fault("Fixpipe: its mode does not suit its types");
}

}  // namespace ascdsl_machine
