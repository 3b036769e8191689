// The host's ACL, which appends each call's name to $ACL_LOG and fails the one named by $ACL_FAIL.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "acl/acl.h"
#include "state.h"

namespace real {
namespace ascdsl_machine {
size_t bytes_after(const void* pointer);
}
#include "acl.cpp"
}  // namespace real

size_t ascdsl_machine::bytes_after(const void* pointer) { return real::ascdsl_machine::bytes_after(pointer); }

static bool fails(const char* call)
{
    if (const char* path = getenv("ACL_LOG")) {
        FILE* log = fopen(path, "a");
        fprintf(log, "%s\n", call);
        fclose(log);
    }
    const char* chosen = getenv("ACL_FAIL");
    return chosen && strcmp(chosen, call) == 0;
}

#define SPY(name, parameters, ...) \
    aclError name parameters { return fails(#name) ? 507899 : real::name(__VA_ARGS__); }

const char* aclGetRecentErrMsg() { return "as the test asked"; }
SPY(aclInit, (const char* path), path)
SPY(aclFinalize, ())
SPY(aclrtGetDeviceCount, (uint32_t* count), count)
SPY(aclrtSetDevice, (int32_t id), id)
SPY(aclrtResetDevice, (int32_t id), id)
SPY(aclrtCreateStream, (aclrtStream* stream), stream)
SPY(aclrtDestroyStream, (aclrtStream stream), stream)
SPY(aclrtSynchronizeStream, (aclrtStream stream), stream)
SPY(aclrtMalloc, (void** pointer, size_t size, aclrtMemMallocPolicy policy), pointer, size, policy)
SPY(aclrtFree, (void* pointer), pointer)
SPY(aclrtMemset, (void* pointer, size_t room, int32_t value, size_t size), pointer, room, value, size)
SPY(aclrtMemcpy, (void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind),
    to, room, from, size, kind)
SPY(aclrtCreateEvent, (aclrtEvent* event), event)
SPY(aclrtDestroyEvent, (aclrtEvent event), event)
SPY(aclrtRecordEvent, (aclrtEvent event, aclrtStream stream), event, stream)
SPY(aclrtEventElapsedTime, (float* ms, aclrtEvent start, aclrtEvent end), ms, start, end)
