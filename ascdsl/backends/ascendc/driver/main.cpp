// Runs one call of a kernel for process.py, which holds the other end of the socket on standard input.
//
//     driver LIBRARY TIMED_CALLS
//
// It receives two counts, the numbers, a Tensor for each tensor, and the bytes of those that are read.
// It sends the bytes of those that are written, and then the time of a call in microseconds.
// Without arguments, it only opens the device and prints the card's name.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "device.h"

namespace {

constexpr int kFailed = 1, kRefused = 3;
constexpr size_t kChunk = 256 << 10;

struct Tensor {
    uint64_t bytes, read, written;
};

using Workspace = const char*(const void* numbers, int64_t* bytes);
using Launch = const char*(char* const* tensors, const void* numbers, void* workspace, void* stream);

template <typename Move>
void move_all(Move move, void* data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t moved = move(STDIN_FILENO, static_cast<char*>(data) + done, bytes - done);
        if (moved <= 0) throw std::runtime_error("the caller has gone");
        done += moved;
    }
}

template <typename T>
std::vector<T> receive(size_t count)
{
    std::vector<T> items(count);
    move_all(read, items.data(), count * sizeof(T));
    return items;
}

// Loading registers the device code. If that fails, CANN 8.1's launches do nothing and report no error.
void* load(const char* path)
{
    aclrtGetLastError(ACL_RT_THREAD_LEVEL);  // an earlier error is not the library's
    void* library = dlopen(path, RTLD_NOW);
    if (!library) throw std::runtime_error(dlerror());
    ascdsl::check(aclrtGetLastError(ACL_RT_THREAD_LEVEL), "loading the kernel");
    return library;
}

template <typename Function>
Function* find(void* library, const char* name)
{
    void* function = dlsym(library, name);
    if (!function) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(function);
}

void serve(ascdsl::Device& device, void* library, int timed_calls)
{
    const auto counts = receive<uint64_t>(2);
    const auto numbers = receive<uint64_t>(counts[0]);
    const auto tensors = receive<Tensor>(counts[1]);

    int64_t workspace_bytes = 0;
    ascdsl::check_requirements(find<Workspace>(library, "ascdsl_adapted_size")(numbers.data(), &workspace_bytes));
    void* workspace = device.allocate(workspace_bytes, true);

    std::vector<char> chunk(kChunk);
    std::vector<char*> pointers;
    for (const Tensor& tensor : tensors) {
        pointers.push_back(device.allocate(tensor.bytes, !tensor.read));
        for (size_t at = 0; tensor.read && at < tensor.bytes; at += kChunk) {
            const size_t bytes = std::min<size_t>(kChunk, tensor.bytes - at);
            move_all(read, chunk.data(), bytes);
            device.upload(pointers.back() + at, chunk.data(), bytes);
        }
    }

    Launch* function = find<Launch>(library, "ascdsl_adapted_call");
    const auto launch = [&] {
        ascdsl::check_launch(function(pointers.data(), numbers.data(), workspace, device.stream));
    };
    launch();
    device.wait();

    for (size_t i = 0; i < tensors.size(); ++i) {
        for (size_t at = 0; tensors[i].written && at < tensors[i].bytes; at += kChunk) {
            const size_t bytes = std::min<size_t>(kChunk, tensors[i].bytes - at);
            device.download(chunk.data(), pointers[i] + at, bytes);
            move_all(write, chunk.data(), bytes);
        }
    }
    double microseconds = timed_calls ? device.microseconds(timed_calls, launch) : 0;
    move_all(write, &microseconds, sizeof microseconds);
}

}  // namespace

int main(int count, char** arguments)
{
    setvbuf(stdout, nullptr, _IONBF, 0);  // the vendor's code prints its errors, and a crash must not lose them
    try {
        ascdsl::Device device;
        device.open();
        if (count == 3) serve(device, load(arguments[1]), atoi(arguments[2]));
        else printf("card: %s\n", device.card());
        device.close();
        return 0;
    } catch (const std::exception& error) {
        fprintf(stderr, "%s\n", error.what());
        return dynamic_cast<const ascdsl::Refusal*>(&error) ? kRefused : kFailed;
    }
}
