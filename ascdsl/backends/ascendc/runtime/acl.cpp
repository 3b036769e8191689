// ACL on the host: device memory is the heap, and a launch has finished when it returns.
#include "acl/acl.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "state.h"

namespace {

constexpr aclError kInvalidParameter = 100000, kNotInitialised = 100001, kOutOfMemory = 207001;
constexpr size_t kLine = 512, kHugePage = 2 << 20;

struct Allocation {
    char* start;
    size_t bytes;
    Allocation* next;
};

Allocation* allocations = nullptr;
bool device_is_set = false;

bool fits(const void* device_pointer, size_t bytes)
{
    const size_t room = ascdsl_machine::bytes_after(device_pointer);
    return room != SIZE_MAX && bytes <= room;
}

template <typename T>
aclError create(void** handle)
{
    if (!device_is_set) return kNotInitialised;
    *handle = new T();
    return ACL_SUCCESS;
}

}  // namespace

size_t ascdsl_machine::bytes_after(const void* pointer)
{
    for (const Allocation* allocation = allocations; allocation; allocation = allocation->next) {
        const size_t offset = reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(allocation->start);
        if (offset <= allocation->bytes) return allocation->bytes - offset;
    }
    return SIZE_MAX;
}

aclError aclInit(const char*) { return ACL_SUCCESS; }
aclError aclFinalize() { return device_is_set || allocations ? kInvalidParameter : ACL_SUCCESS; }
const char* aclGetRecentErrMsg() { return nullptr; }
aclError aclrtGetLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }  // a fault ends the process
const char* aclrtGetSocName() { return nullptr; }
aclError aclrtGetDeviceCount(uint32_t* count) { return *count = 1, ACL_SUCCESS; }
aclError aclrtSetDevice(int32_t id) { return (device_is_set = id == 0) ? ACL_SUCCESS : kInvalidParameter; }
aclError aclrtResetDevice(int32_t) { return device_is_set = false, ACL_SUCCESS; }
aclError aclrtCreateStream(aclrtStream* stream) { return create<char>(stream); }
aclError aclrtDestroyStream(aclrtStream stream) { return delete static_cast<char*>(stream), ACL_SUCCESS; }
aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t) { return ACL_SUCCESS; }

aclError aclrtMalloc(void** pointer, size_t bytes, aclrtMemMallocPolicy)
{
    if (!device_is_set) return kNotInitialised;
    if (bytes == 0) return kInvalidParameter;
    if (posix_memalign(pointer, bytes >= kHugePage ? kHugePage : kLine, bytes) != 0) return kOutOfMemory;
#ifdef MADV_HUGEPAGE
    if (bytes >= kHugePage) madvise(*pointer, bytes, MADV_HUGEPAGE);  // page faults would outweigh the kernel
#endif
    allocations = new Allocation{static_cast<char*>(*pointer), bytes, allocations};
    return ACL_SUCCESS;
}

aclError aclrtFree(void* pointer)
{
    for (Allocation** link = &allocations; *link; link = &(*link)->next) {
        if (Allocation* found = *link; found->start == pointer) {
            *link = found->next;
            delete found;
            free(pointer);
            return ACL_SUCCESS;
        }
    }
    return kInvalidParameter;
}

aclError aclrtMemset(void* pointer, size_t room, int32_t value, size_t bytes)
{
    if (bytes > room || !fits(pointer, bytes)) return kInvalidParameter;
    memset(pointer, value, bytes);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void* dst, size_t room, const void* src, size_t bytes, aclrtMemcpyKind kind)
{
    if (bytes > room || !fits(kind == ACL_MEMCPY_HOST_TO_DEVICE ? dst : src, bytes)) return kInvalidParameter;
    memcpy(dst, src, bytes);
    return ACL_SUCCESS;
}

aclError aclrtCreateEvent(aclrtEvent* event) { return create<timespec>(event); }
aclError aclrtDestroyEvent(aclrtEvent event) { return delete static_cast<timespec*>(event), ACL_SUCCESS; }

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream)
{
    return clock_gettime(CLOCK_MONOTONIC, static_cast<timespec*>(event)) == 0 ? ACL_SUCCESS : kInvalidParameter;
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end)
{
    const timespec &from = *static_cast<timespec*>(start), &to = *static_cast<timespec*>(end);
    *ms = (to.tv_sec - from.tv_sec) * 1e3 + (to.tv_nsec - from.tv_nsec) * 1e-6;
    return ACL_SUCCESS;
}
