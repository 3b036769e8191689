// The cores without templates: what kernel_operator.h calls.
// Whatever would hang or fault on the chip ends the process here, with a message.
#pragma once

#include <stdint.h>

// As on the chip's scalar unit, these have no arithmetic, and nothing converts from a double.
struct half {
    half() = default;
    explicit half(float value);
    half(double) = delete;
    uint16_t bits;
};

struct bfloat16_t {
    uint16_t bits;
};

enum KernelType { KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_AIC_ONLY, KERNEL_TYPE_MIX_AIC_1_2 };
enum QuantMode_t { NoQuant, F322F16, F322BF16 };

namespace ascdsl_machine {

// An on-chip address is a memory's number times the pitch, plus a byte of that memory.
enum class Memory { UB, L1, L0A, L0B, L0C };
constexpr uint32_t kMemoryPitch = 1 << 24;

// kernel_operator.h declares the calls of the first three lists by itself.
#define ASCDSL_UNARY_OPS(X) X(Not) X(Exp) X(Ln) X(Sqrt) X(Abs) X(Relu) X(Reciprocal) X(Rsqrt)
#define ASCDSL_BINARY_OPS(X) X(Add) X(Sub) X(Mul) X(Div) X(Max) X(Min) X(And) X(Or)
#define ASCDSL_SCALAR_OPS(X) X(Adds) X(Muls) X(Maxs) X(Mins) X(ShiftLeft) X(ShiftRight)
// The order counts: those with two sources come first, and the reductions last, as sum, max and min.
#define ASCDSL_OPS(X)                                                                                      \
    ASCDSL_BINARY_OPS(X) X(SubReluCast) ASCDSL_UNARY_OPS(X) ASCDSL_SCALAR_OPS(X)                           \
    X(Axpy) X(Cast) X(Duplicate) X(Copy) X(Brcb) X(Gather) X(GatherMask) X(Compare) X(CompareScalar)       \
    X(Select) X(BlockReduceSum) X(BlockReduceMax) X(BlockReduceMin) X(WholeReduceSum) X(WholeReduceMax)    \
    X(WholeReduceMin)
#define ASCDSL_EVENTS(X)                                                                                   \
    X(S_V) X(S_MTE2) X(S_MTE3) X(V_S) X(V_MTE2) X(V_MTE3) X(MTE2_S) X(MTE2_V) X(MTE2_MTE3) X(MTE3_S)       \
    X(MTE3_V) X(MTE3_MTE2) X(MTE2_MTE1) X(MTE1_MTE2) X(MTE1_M) X(M_MTE1) X(M_FIX) X(FIX_M) X(MTE2_FIX)     \
    X(FIX_MTE2) X(MTE2_M) X(M_MTE2) X(MTE1_FIX) X(FIX_MTE1)
#define ASCDSL_ENUMERATOR(name) name,

enum class Op { ASCDSL_OPS(ASCDSL_ENUMERATOR) };
enum class HardEvent { ASCDSL_EVENTS(ASCDSL_ENUMERATOR) MAX };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class Type { other, f16, bf16, f32, i8, u8, i16, u16, i32, u32, i64 };

template <typename T> constexpr Type type_of = Type::other;
template <> inline constexpr Type type_of<half> = Type::f16;
template <> inline constexpr Type type_of<bfloat16_t> = Type::bf16;
template <> inline constexpr Type type_of<float> = Type::f32;
template <> inline constexpr Type type_of<int8_t> = Type::i8;
template <> inline constexpr Type type_of<uint8_t> = Type::u8;
template <> inline constexpr Type type_of<int16_t> = Type::i16;
template <> inline constexpr Type type_of<uint16_t> = Type::u16;
template <> inline constexpr Type type_of<int32_t> = Type::i32;
template <> inline constexpr Type type_of<uint32_t> = Type::u32;
template <> inline constexpr Type type_of<int64_t> = Type::i64;

// An instruction and its operands, as byte addresses in the Unified Buffer.
struct Call {
    Op op;
    Type to, from;
    uint32_t dst, src0, src1 = 0;
    const void* scalar = nullptr;
    int mode = 0;
    uint32_t bits = 0;  // what Compare writes and Select reads
};

// In blocks, for dst, src0 and src1.
struct Strides {
    uint32_t block[3], repeat[3];
};

// A call's mask argument, and whether the call puts it in the mask register.
struct Mask {
    Mask(bool is_set, uint64_t first_lanes);
    Mask(bool is_set, const uint64_t* low_and_high);
    bool set;
    uint64_t words[2];
};

// The fields of TransDataTo5HD, with the destination's first.
struct Squares {
    bool high_half[2];
    uint32_t repeats, stride[2];
};

// The sources of MrgSort, and its fields.
struct Lists {
    uint32_t address[4], length[4];
    bool stops;
    uint32_t valid, repeats;
};

struct Bursts {
    uint32_t count, bytes, src_gap, dst_gap;
};

// So many elements of `item` bytes before and after each burst. With no value, they are garbage.
struct Padding {
    uint32_t left, right, item;
    const void* value;
};

// A row-major matrix in device memory, and how many lines each of its strips has room for on chip.
struct Matrix {
    uint32_t rows, columns, pitch, strip_rows;
};

// A matrix in L1, and the part of it that a convolution load takes.
struct Window {
    uint32_t strip_rows, width, first_row, rows, first_column, columns;
    bool transpose;
};

struct Product {
    uint32_t sums, left, right, m, n, k;
    bool restart, k_aligned;
};

void run_cores(uint32_t cores, void (*body)(const void*), const void* closure);
template <typename Body>
void launch(uint32_t cores, const Body& body)
{
    run_cores(cores, [](const void* closure) { (*static_cast<const Body*>(closure))(); }, &body);
}
void declare(KernelType type);  // the first core of a launch learns from this which others to start
int64_t core_index();
bool is_cube();
[[noreturn]] void refuse(const char* why);
bfloat16_t ToBfloat16(const float& value);

void move_flag(HardEvent event, int32_t id, bool up);

void set_counter_mode(bool on);
void set_mask(uint64_t high, uint64_t low);
void reset_mask();

// The offset, after checking that it lies inside a local tensor of this size, as the vendor's CPU-debug mode does.
uint32_t offset_within(uint64_t offset, uint32_t bytes);

// The address of these bytes of a tensor, after checking that they lie within its allocation.
void* memory(void* tensor, uint64_t start, uint64_t bytes);
void load(uint32_t dst, void* tensor, uint64_t start, const Bursts& bursts, const Padding& padding);
void store(void* tensor, uint64_t start, uint32_t src, const Bursts& bursts);

void run(const Call& call, const Mask& mask, uint32_t repeats, const Strides& strides);
void run_count(const Call& call, uint32_t count);
void broadcast(const Call& call, uint32_t repeats, const Strides& strides);
void gather(const Call& call, const Mask& mask, uint32_t repeats, uint32_t dst_stride, uint32_t src_bytes);
uint64_t pack(const Call& call, bool counted, uint32_t mask, uint32_t repeats, const Strides& strides);
uint64_t filter(const Call& call, bool counted, uint32_t count, uint32_t repeats);
void* scalar(uint32_t address, uint32_t bytes);  // one element on chip, for the scalar unit
void transpose(Type type, const uint64_t* dst, const uint64_t* src, const Squares& squares);
void sort32(uint32_t dst, uint32_t keys, uint32_t payloads, int32_t repeats);
void merge(uint32_t dst, const Lists& lists);
void reduce(const Call& call, const Mask& mask, uint32_t repeats, const Strides& strides);

void load_row_major(uint32_t dst, void* tensor, uint64_t start, uint32_t item, const Matrix& matrix);
void load_blocks(uint32_t dst, void* tensor, uint64_t start, const Bursts& bursts);
void fill_l1(uint32_t dst, uint32_t repeats, uint32_t blocks, uint32_t gap, uint32_t word);
void load_fractals(uint32_t dst, uint32_t src, uint32_t repeats, uint32_t stride, uint32_t gap);
void load_squares(uint32_t dst, uint32_t src, uint32_t repeats, uint32_t stride, uint32_t gap, uint32_t half_gap);
void load_window(uint32_t dst, uint32_t src, uint32_t item, const Window& window);
void multiply(Type type, Type sum, const Product& product);
void set_hf32_mode(bool on);
void store_sums(void* tensor, uint64_t start, uint32_t src, Type to, Type from, QuantMode_t mode, const Matrix& matrix);

void report(uint32_t mode, uint32_t id);
void await_report(uint32_t id);
void meet_all();

}  // namespace ascdsl_machine
