// The stored calls. Counting from 1, case n has raw files in data/n/ for each of its tensors:
//
//     NAME.input.bin      what the call reads
//     NAME.expected.bin   the reference's result
//     NAME.allowed.bin    each element's lowest right value, then its highest, then a byte: may it be NaN?
//
// The files of a strided tensor hold its gaps too, which must not change. So such an output has the role inout.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <vector>

enum class Role { in, out, inout };
enum class Type { f16, bf16, f32, i8, u8, i16, u16, i32, u32, i64 };

struct Tensor {
    const char* name;
    Role role;
    Type type;
    size_t elements;
};

struct Case {
    const char* title;
    std::vector<Tensor> tensors;
    const char* (*workspace)(int64_t* bytes);
    const char* (*launch)(char* const* tensors, void* workspace, void* stream);
};

extern const std::vector<Case> cases;
