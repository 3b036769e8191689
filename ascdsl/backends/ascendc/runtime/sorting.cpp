// Sort32 and MrgSort. No source says where they put NaN, -0 or a subnormal key, so those end the process.
#include <string.h>

#include "state.h"

namespace ascdsl_machine {
namespace {

struct Record {
    float key;
    uint32_t payload;
};

float checked(const char* user, float key)
{
    uint32_t bits;
    memcpy(&bits, &key, sizeof bits);
    if (key != key || (bits != 0 && (bits & 0x7F800000) == 0)) fault("%s: an unsafe key, %#x", user, bits);
    return key;
}

void require_apart(const char* user, uint32_t a, uint32_t a_bytes, uint32_t b, uint32_t b_bytes)
{
    if (a < b + b_bytes && b < a + a_bytes) fault("%s: the destination overlaps a source", user);
}

}  // namespace

void sort32(uint32_t dst, uint32_t keys, uint32_t payloads, int32_t repeats)
{
    if (repeats < 0 || repeats > 255) fault("Sort32: %d repeats", repeats);
    const uint32_t count = 32 * repeats;
    auto* to = reinterpret_cast<Record*>(on_chip("Sort32", dst, count * 8, 256));
    const auto* key = reinterpret_cast<const float*>(on_chip("Sort32", keys, count * 4, 128));
    const auto* payload = reinterpret_cast<const uint32_t*>(on_chip("Sort32", payloads, count * 4, 128));
    require_apart("Sort32", dst, count * 8, keys, count * 4);
    require_apart("Sort32", dst, count * 8, payloads, count * 4);
    for (uint32_t i = 0; i < count; ++i) {
        const Record record{checked("Sort32", key[i]), payload[i]};
        uint32_t place = i;
        for (; place % 32 && to[place - 1].key < record.key; --place) to[place] = to[place - 1];
        to[place] = record;
    }
}

void merge(uint32_t dst, const Lists& lists)
{
    if (lists.stops || lists.repeats != 1) fault("MrgSort: only one repeat that does not stop is modelled");
    if (lists.valid != 3 && lists.valid != 7 && lists.valid != 15) fault("MrgSort: validBit is %u", lists.valid);
    const int count = __builtin_popcount(lists.valid);
    const Record *next[4], *end[4];
    uint32_t total = 0;
    for (int i = 0; i < count; ++i) total += lists.length[i];
    for (int i = 0; i < count; ++i) {
        const uint32_t length = lists.length[i];
        if (length == 0 || length > 4095) fault("MrgSort: a list of %u records", length);
        require_apart("MrgSort", dst, total * 8, lists.address[i], length * 8);
        next[i] = reinterpret_cast<const Record*>(on_chip("MrgSort", lists.address[i], length * 8, 8));
        end[i] = next[i] + length;
    }
    auto* to = reinterpret_cast<Record*>(on_chip("MrgSort", dst, total * 8));
    for (uint32_t done = 0; done < total; ++done) {
        int best = -1;
        for (int i = 0; i < count; ++i) {
            if (next[i] != end[i] && (best < 0 || next[i]->key > next[best]->key)) best = i;
        }
        to[done] = *next[best]++;
        checked("MrgSort", to[done].key);
        if (done && to[done - 1].key < to[done].key) fault("MrgSort: a list is not sorted");
    }
}

}  // namespace ascdsl_machine
