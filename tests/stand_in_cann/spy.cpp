// The host's ACL, which appends each call's name to $ACL_LOG, fails the one named by $ACL_FAIL and never returns
// from the one named by $ACL_HANG. "launch" and "register" count as calls. The card is $ACL_CARD.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <utility>

#include "acl/acl.h"
#include "state.h"

namespace real {
namespace ascdsl_machine {
size_t bytes_after(const void* pointer);
}
#include "acl.cpp"
}  // namespace real

size_t ascdsl_machine::bytes_after(const void* pointer) { return real::ascdsl_machine::bytes_after(pointer); }

static const aclError kFailure = 507899;
static thread_local aclError last_error = ACL_SUCCESS;

static bool names(const char* variable, const char* call)
{
    const char* chosen = getenv(variable);
    return chosen && strcmp(chosen, call) == 0;
}

static bool fails(const char* call, uint32_t cores = 0)
{
    if (const char* path = getenv("ACL_LOG")) {
        FILE* log = fopen(path, "a");
        fprintf(log, cores ? "%s:%u\n" : "%s\n", call, cores);
        fclose(log);
    }
    if (names("ACL_HANG", call)) pause();
    if (names("ACL_FAIL", call)) last_error = kFailure;
    return names("ACL_FAIL", call);
}

// As in the vendor's stubs, a failure is only printed.
#undef run_cores
namespace ascdsl_machine {
void run_cores(uint32_t cores, void (*body)(const void*), const void* closure)
{
    if (const char* remark = getenv("ACL_REMARK")) printf("%s\n", remark);
    if (fails("launch", cores)) printf("launch ret %d\n", kFailure);
    else really_run_cores(cores, body, closure);
}
}  // namespace ascdsl_machine

extern "C" bool register_kernels() { return !fails("register"); }

#define SPY(name, parameters, ...) \
    aclError name parameters { return fails(#name) ? kFailure : real::name(__VA_ARGS__); }

const char* aclGetRecentErrMsg() { return "as the test asked"; }
aclError aclrtGetLastError(aclrtLastErrLevel) { return std::exchange(last_error, ACL_SUCCESS); }

const char* aclrtGetSocName()
{
    if (fails("aclrtGetSocName")) return nullptr;
    return getenv("ACL_CARD") ? getenv("ACL_CARD") : "Ascend910B2";
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t timeout)
{
    if (names("ACL_FAIL", "timeout") && timeout > 0) return ACL_ERROR_RT_STREAM_SYNC_TIMEOUT;
    return fails("aclrtSynchronizeStreamWithTimeout") ? kFailure : ACL_SUCCESS;
}

SPY(aclInit, (const char* path), path)
SPY(aclFinalize, ())
SPY(aclrtGetDeviceCount, (uint32_t* count), count)
SPY(aclrtSetDevice, (int32_t id), id)
SPY(aclrtResetDevice, (int32_t id), id)
SPY(aclrtCreateStream, (aclrtStream* stream), stream)
SPY(aclrtDestroyStream, (aclrtStream stream), stream)
SPY(aclrtMalloc, (void** pointer, size_t size, aclrtMemMallocPolicy policy), pointer, size, policy)
SPY(aclrtFree, (void* pointer), pointer)
SPY(aclrtMemset, (void* pointer, size_t room, int32_t value, size_t size), pointer, room, value, size)
SPY(aclrtMemcpy, (void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind),
    to, room, from, size, kind)
SPY(aclrtCreateEvent, (aclrtEvent* event), event)
SPY(aclrtDestroyEvent, (aclrtEvent event), event)
SPY(aclrtRecordEvent, (aclrtEvent event, aclrtStream stream), event, stream)
SPY(aclrtEventElapsedTime, (float* ms, aclrtEvent start, aclrtEvent end), ms, start, end)
