// One ACL session. Every status is checked, and whatever was acquired is released, also after an error.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "acl/acl.h"

#define ASCDSL_ACL(function, ...) ::ascdsl::check(function(__VA_ARGS__), #function)

namespace ascdsl {

constexpr int kMostSeconds = 60;  // of waiting for a stream: far longer than any kernel that fits the card takes

inline std::string with_acl_detail(const std::string& message)
{
    const char* detail = aclGetRecentErrMsg();
    return detail ? message + ": " + detail : message;
}

inline void check(aclError status, const char* call)
{
    if (status == ACL_SUCCESS) return;
    throw std::runtime_error(with_acl_detail(call + (" failed with ACL status " + std::to_string(status))));
}

// These two take what a kernel's C functions return.
struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void check_requirements(const char* problem)
{
    if (problem) throw Refusal(problem);
}

inline void check_launch(const char* problem)
{
    if (problem) throw std::runtime_error(with_acl_detail(problem));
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

    void wait()
    {
        const aclError status = aclrtSynchronizeStreamWithTimeout(stream, 1000 * kMostSeconds);
        if (status == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT) {
            fprintf(stderr, "the kernel hangs: it has not finished after %d s\n", kMostSeconds);
            fflush(nullptr);
            _Exit(1);  // releasing the stream would wait for it again, and the process's end releases everything
        }
        check(status, "aclrtSynchronizeStreamWithTimeout");
    }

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

    static const char* card()
    {
        const char* name = aclrtGetSocName();
        return name ? name : "none";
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
