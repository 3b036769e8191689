// Launches, flags, the mask register, and copies to and from device memory.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "state.h"

namespace ascdsl_machine {

thread_local Core* core = nullptr;

namespace {

#define ASCDSL_NAME(name) #name,
const char* const kEventNames[] = {ASCDSL_EVENTS(ASCDSL_NAME)};
constexpr int kEventIds = 6;  // the other two are reserved
constexpr unsigned kMostThreads = 64;

struct Garbage {
    Garbage()
    {
        uint32_t state = 1;
        for (uint16_t& word : words) word = (state = state * 1664525 + 1013904223) >> 16 | 0x7FC0;
    }
    uint16_t words[8191];
};

uint64_t whole_blocks(uint64_t bytes) { return (bytes + kBlock - 1) / kBlock * kBlock; }

uint64_t span(const Bursts& bursts, uint64_t pitch, uint64_t last) { return (bursts.count - 1) * pitch + last; }

}  // namespace

// Run cores, one after another, until this many have been started.
void Launch::work(uint32_t limit)
{
    core = new Core;
    for (uint32_t index; next < limit && (index = next++) < cores;) run_core(index, false);
    delete core;
    core = nullptr;
}

void Launch::run_core(uint32_t index, bool is_cube)
{
    core->launch = this, core->index = index, core->is_cube = is_cube;
    fill_with_garbage(core->on_chip, is_cube ? kCubeBytes : kUbBytes);
    core->counter_mode = core->shortens_f32 = true;  // as an earlier kernel may have left them
    set_mask(0, 3);
    memset(core->raised, 0, sizeof core->raised);
    body(closure);
    for (int event = 0; event < int(HardEvent::MAX); ++event) {
        if (core->raised[event]) fault("a %s flag is still set when the kernel ends", kEventNames[event]);
    }
}

void declare(KernelType type)
{
    if (type == KERNEL_TYPE_AIV_ONLY || core->launch->blocks) return;
    core->is_cube = true;
    fill_with_garbage(core->on_chip, kCubeBytes);
    if (type == KERNEL_TYPE_MIX_AIC_1_2) start_blocks(*core->launch);
}

void refuse(const char* why) { fault("%s", why); }

void fault(const char* format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    if (core) fprintf(stderr, "%score %u: ", core->is_cube ? "cube " : "", core->index);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(1);
}

void fill_with_garbage(void* bytes, size_t count)
{
    static const Garbage garbage;
    for (size_t done = 0; done < count; done += sizeof garbage) {
        memcpy(static_cast<char*>(bytes) + done, &garbage, std::min(count - done, sizeof garbage));
    }
}

void run_cores(uint32_t cores, void (*body)(const void*), const void* closure)
{
    if (cores == 0 || cores > 65535) fault("a launch needs 1 to 65535 cores, not %u", cores);
    Launch launch{cores, body, closure};
    const auto start = std::chrono::steady_clock::now();
    launch.work(1);
    if (launch.blocks) return finish_blocks(launch);
    const bool worth_threads = std::chrono::steady_clock::now() - start > std::chrono::microseconds(500);

    std::thread helpers[kMostThreads];
    const unsigned threads = worth_threads ? std::thread::hardware_concurrency() : 1;
    for (unsigned i = 1; i < threads && i < kMostThreads && i + 1 < cores; ++i) {
        helpers[i] = std::thread([&launch] { launch.work(launch.cores); });
    }
    launch.work(cores);
    for (std::thread& helper : helpers) {
        if (helper.joinable()) helper.join();
    }
}

int64_t core_index() { return core->index; }
bool is_cube() { return core->is_cube; }

void move_flag(HardEvent event, int32_t id, bool up)
{
    const char* name = kEventNames[int(event)];
    if (id < 0 || id >= kEventIds) fault("%s id %d is reserved, or does not exist", name, id);
    if (bool(core->raised[int(event)] >> id & 1) == up) {
        fault(up ? "SetFlag: %s id %d is already set" : "WaitFlag: %s id %d is never set, so the core would hang",
            name, id);
    }
    core->raised[int(event)] ^= 1 << id;
}

Mask::Mask(bool is_set, const uint64_t* low_and_high) : set(is_set), words{low_and_high[0], low_and_high[1]} {}

// A contiguous mask becomes bits even in counter mode, where they are then taken for a count.
Mask::Mask(bool is_set, uint64_t lanes) : set(is_set)
{
    if (is_set && lanes > 128) fault("a contiguous mask of %lld lanes", static_cast<long long>(lanes));
    words[0] = lanes >= 64 ? ~0ULL : (1ULL << lanes) - 1;
    words[1] = lanes >= 128 ? ~0ULL : lanes > 64 ? (1ULL << (lanes - 64)) - 1 : 0;
}

void set_counter_mode(bool on) { core->counter_mode = on; }
void set_mask(uint64_t high, uint64_t low) { core->mask[0] = low, core->mask[1] = high; }
void reset_mask() { set_mask(~0ULL, ~0ULL); }

uint8_t* on_chip(const char* user, uint32_t address, uint64_t bytes, uint32_t alignment)
{
    if (core->is_cube) fault("%s runs only on a vector core", user);
    if (address & (alignment - 1)) {
        fault("%s: on-chip address %u is not a multiple of %u", user, address, alignment);
    }
    if (address + bytes > kUbUsable) {
        fault("%s: on-chip bytes %u to %llu pass the usable %u", user, address,
            static_cast<unsigned long long>(address + bytes), kUbUsable);
    }
    return core->on_chip + address;
}

uint32_t offset_within(uint64_t offset, uint32_t bytes)
{
    if (offset >= bytes) {
        fault("byte %llu lies outside a local tensor of %u bytes", static_cast<unsigned long long>(offset), bytes);
    }
    return offset;
}

void* memory(void* tensor, uint64_t start, uint64_t bytes)
{
    const size_t size = bytes_after(tensor);
    if (start > size || bytes > size - start) {
        fault("bytes %lld to %lld lie outside a tensor of %zu bytes", static_cast<long long>(start),
            static_cast<long long>(start + bytes), size);
    }
    return static_cast<char*>(tensor) + start;
}

void load(uint32_t dst, void* tensor, uint64_t start, const Bursts& bursts, const Padding& padding)
{
    if (bursts.count == 0 || bursts.bytes == 0) return;
    const uint32_t left = padding.left * padding.item, right = padding.right * padding.item;
    if (left > kBlock || right > kBlock) fault("DataCopyPad: paddings of %u and %u bytes", left, right);
    const uint64_t padded = whole_blocks(left + bursts.bytes + right);
    const uint64_t to_pitch = padded + uint64_t{bursts.dst_gap} * kBlock;
    const uint64_t from_pitch = uint64_t{bursts.bytes} + bursts.src_gap;
    uint8_t* to = on_chip("DataCopyPad", dst, span(bursts, to_pitch, padded));
    auto* from = static_cast<const uint8_t*>(memory(tensor, start, span(bursts, from_pitch, bursts.bytes)));
    uint8_t filler[kBlock];  // the chip writes copies of a real element, which would hide a mistake
    fill_with_garbage(filler, kBlock);
    if (padding.value != nullptr && left + right > 0) {
        for (uint32_t at = 0; at < kBlock; at += padding.item) memcpy(filler + at, padding.value, padding.item);
    }
    for (uint64_t burst = 0; burst < bursts.count; ++burst) {
        if (left > 0) memcpy(to + burst * to_pitch, filler, kBlock);
        for (uint64_t at = (left + bursts.bytes) / kBlock * kBlock; at < padded; at += kBlock) {
            memcpy(to + burst * to_pitch + at, filler, kBlock);
        }
        memcpy(to + burst * to_pitch + left, from + burst * from_pitch, bursts.bytes);
    }
}

void store(void* tensor, uint64_t start, uint32_t src, const Bursts& bursts)
{
    if (bursts.count == 0 || bursts.bytes == 0) return;
    const uint64_t from_pitch = whole_blocks(bursts.bytes) + uint64_t{bursts.src_gap} * kBlock;
    const uint64_t to_pitch = uint64_t{bursts.bytes} + bursts.dst_gap;
    const uint8_t* from = on_chip("DataCopyPad", src, span(bursts, from_pitch, bursts.bytes));
    auto* to = static_cast<uint8_t*>(memory(tensor, start, span(bursts, to_pitch, bursts.bytes)));
    for (uint64_t burst = 0; burst < bursts.count; ++burst) {
        memcpy(to + burst * to_pitch, from + burst * from_pitch, bursts.bytes);
    }
}

}  // namespace ascdsl_machine
