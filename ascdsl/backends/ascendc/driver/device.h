// One ACL session. Every status is checked, and whatever was acquired is released, also after an error.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "acl/acl.h"

#define ASCDSL_ACL(function, ...) ::ascdsl::check(function(__VA_ARGS__), #function)

namespace ascdsl {

inline void check(aclError status, const char* call)
{
    if (status == ACL_SUCCESS) return;
    const char* detail = aclGetRecentErrMsg();
    throw std::runtime_error(
        call + (" failed with ACL status " + std::to_string(status)) + (detail ? std::string(": ") + detail : ""));
}

// For what a kernel's C functions return.
struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void check_call(const char* problem)
{
    if (problem) throw Refusal(problem);
}

class Device {
public:
    Device() = default;
    Device(const Device&) = delete;
    ~Device()
    {
        try {
            close();
        } catch (const std::runtime_error&) {  // an earlier error is on its way to the user
        }
    }

    void open()
    {
        ASCDSL_ACL(aclInit, nullptr);
        later([] { ASCDSL_ACL(aclFinalize, ); });
        uint32_t count = 0;
        ASCDSL_ACL(aclrtGetDeviceCount, &count);
        if (count == 0) throw std::runtime_error("ACL finds no NPU");
        ASCDSL_ACL(aclrtSetDevice, 0);
        later([] { ASCDSL_ACL(aclrtResetDevice, 0); });
        ASCDSL_ACL(aclrtCreateStream, &stream);
        later([this] { ASCDSL_ACL(aclrtDestroyStream, stream); });
    }

    // Release everything, the newest first, and report the first failure.
    void close()
    {
        std::string failure;
        for (; !releases_.empty(); releases_.pop_back()) {
            try {
                releases_.back()();
            } catch (const std::runtime_error& error) {
                if (failure.empty()) failure = error.what();
            }
        }
        if (!failure.empty()) throw std::runtime_error(failure);
    }

    // Garbage is all ones, a NaN in every float type, so that a byte that is never written shows.
    char* allocate(size_t bytes, bool garbage)
    {
        void* pointer = nullptr;
        ASCDSL_ACL(aclrtMalloc, &pointer, bytes ? bytes : 1, ACL_MEM_MALLOC_HUGE_FIRST);
        later([pointer] { ASCDSL_ACL(aclrtFree, pointer); });
        if (garbage && bytes) ASCDSL_ACL(aclrtMemset, pointer, bytes, 0xFF, bytes);
        return static_cast<char*>(pointer);
    }

    void upload(void* to, const void* from, size_t bytes)
    {
        if (bytes) ASCDSL_ACL(aclrtMemcpy, to, bytes, from, bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    }

    void download(void* to, const void* from, size_t bytes)
    {
        if (bytes) ASCDSL_ACL(aclrtMemcpy, to, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
    }

    void wait() { ASCDSL_ACL(aclrtSynchronizeStream, stream); }

    // The mean time of so many calls, queued back to back.
    double microseconds(int calls, const std::function<void()>& launch)
    {
        aclrtEvent start = event(), end = event();
        ASCDSL_ACL(aclrtRecordEvent, start, stream);
        for (int call = 0; call < calls; ++call) launch();
        ASCDSL_ACL(aclrtRecordEvent, end, stream);
        wait();
        float milliseconds = 0;
        ASCDSL_ACL(aclrtEventElapsedTime, &milliseconds, start, end);
        return 1000.0 * milliseconds / calls;
    }

    aclrtStream stream = nullptr;

private:
    void later(std::function<void()> release) { releases_.push_back(std::move(release)); }

    aclrtEvent event()
    {
        aclrtEvent created = nullptr;
        ASCDSL_ACL(aclrtCreateEvent, &created);
        later([created] { ASCDSL_ACL(aclrtDestroyEvent, created); });
        return created;
    }

    std::vector<std::function<void()>> releases_;
};

}  // namespace ascdsl
