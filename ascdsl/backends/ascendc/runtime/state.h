// What the parts of the host runtime share.
#pragma once

#include <stddef.h>

#include <atomic>

#include "machine.h"

namespace ascdsl_machine {

constexpr uint32_t kBlock = 32, kRepeat = 256;
constexpr uint32_t kUbUsable = 188416, kUbBytes = 196608;  // between the two lies the vendor's scratch
constexpr uint32_t kMemoryBytes[] = {kUbBytes, 512 << 10, 64 << 10, 64 << 10, 128 << 10};  // by Memory
constexpr uint32_t kCubeBytes = kMemoryBytes[1] + kMemoryBytes[2] + kMemoryBytes[3] + kMemoryBytes[4];

struct Blocks;

struct Launch {
    uint32_t cores;  // or blocks, if it is mixed
    void (*body)(const void*);
    const void* closure;
    std::atomic<uint32_t> next{0};
    Blocks* blocks = nullptr;  // if it is mixed

    void work(uint32_t limit);
    void run_core(uint32_t index, bool is_cube);
};

// The caller is the first cube core. It starts all other cores, and waits for them once it has ended itself.
void start_blocks(Launch& launch);
void finish_blocks(Launch& launch);

struct Core {
    alignas(64) uint8_t on_chip[kCubeBytes];  // a vector core's UB, or a cube core's memories in turn
    Launch* launch;
    uint32_t index;
    bool is_cube, shortens_f32, counter_mode;
    uint64_t mask[2];  // in counter mode, the first word is the count
    uint8_t raised[int(HardEvent::MAX)];  // one bit for each id
};

extern thread_local Core* core;  // the one that this thread is running

[[noreturn]] __attribute__((format(printf, 1, 2))) void fault(const char* format, ...);

// Bytes that are a NaN in every float type, and large in every integer type.
void fill_with_garbage(void* bytes, size_t count);

// The host's address of these bytes of the Unified Buffer, after checking their range and alignment.
uint8_t* on_chip(const char* user, uint32_t address, uint64_t bytes, uint32_t alignment = kBlock);

// How many bytes lie between a pointer and the end of its aclrtMalloc; SIZE_MAX if it comes from elsewhere.
size_t bytes_after(const void* pointer);

constexpr uint32_t size_of(Type type)
{
    constexpr uint32_t sizes[] = {1, 2, 2, 4, 1, 1, 2, 2, 4, 4, 8};
    return sizes[int(type)];
}

// An element-wise instruction on `count` dense lanes. `first` is the index of the first in the whole call.
using Lanes = void (*)(void* dst, const void* a, const void* b, size_t count, size_t first, const Call& call);
Lanes arithmetic(const Call& call);  // null if the chip has no such instruction
Lanes conversion(const Call& call);  // null if the pair of types or the mode is illegal

}  // namespace ascdsl_machine
