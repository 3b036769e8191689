// A mixed launch: every cube core and every vector core is a thread, and they meet at counters and barriers.
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "state.h"

namespace ascdsl_machine {

namespace {

constexpr uint32_t kMembers = 3, kIds = 11, kMostReports = 15, kMostBlocks = 24;

struct Member {
    uint8_t reports[2][kIds] = {};  // a cube core has a row for each vector core, and a vector core uses the first
    int awaited = -1;               // an id, or kIds at a barrier
    std::condition_variable resumed;
};

}  // namespace

struct Blocks {
    explicit Blocks(uint32_t blocks) : members(blocks * kMembers), running(members.size()) {}

    static uint32_t own() { return core->is_cube ? core->index * kMembers : core->index / 2 * kMembers + 1 + core->index % 2; }

    bool take(uint32_t number, int id)
    {
        auto& reports = members[number].reports;
        const bool is_cube = number % kMembers == 0;
        if (reports[0][id] == 0 || (is_cube && reports[1][id] == 0)) return false;
        return --reports[0][id], reports[1][id] -= is_cube, true;
    }

    void resume(Member& member) { member.awaited = -1, ++running, member.resumed.notify_one(); }

    // The calling core waits, or has ended. If no other can go on, none ever will.
    void stop()
    {
        if (--running > 0) return;
        for (const Member& member : members) {
            if (member.awaited >= 0) fault("deadlock: every core has ended, or waits for another");
        }
    }

    void sleep(std::unique_lock<std::mutex>& held, int awaited)
    {
        Member& member = members[own()];
        member.awaited = awaited;
        stop();
        member.resumed.wait(held, [&] { return member.awaited < 0; });
    }

    std::vector<Member> members;
    uint32_t running, at_barrier = 0;
    std::mutex lock;
    std::vector<std::thread> threads;
};

namespace {

Blocks& blocks_for(const char* user)
{
    if (core->launch->blocks == nullptr) fault("%s needs a mixed kernel", user);
    return *core->launch->blocks;
}

}  // namespace

void start_blocks(Launch& launch)
{
    if (launch.cores > kMostBlocks) fault("a mixed launch of %u blocks, which could not all meet", launch.cores);
    Blocks& blocks = *(launch.blocks = new Blocks(launch.cores));
    for (uint32_t number = 1; number < blocks.members.size(); ++number) {
        blocks.threads.emplace_back([&launch, &blocks, number] {
            const uint32_t block = number / kMembers, place = number % kMembers;
            core = new Core;
            launch.run_core(place == 0 ? block : 2 * block + place - 1, place == 0);
            const std::lock_guard held(blocks.lock);
            blocks.stop();
            delete core;
        });
    }
}

void finish_blocks(Launch& launch)
{
    Blocks& blocks = *launch.blocks;
    blocks.lock.lock(), blocks.stop(), blocks.lock.unlock();
    for (std::thread& thread : blocks.threads) thread.join();
    for (const Member& member : blocks.members) {
        for (uint32_t id = 0; id < kIds; ++id) {
            if (member.reports[0][id] || member.reports[1][id]) fault("cross-core counter %u is left above 0", id);
        }
    }
    delete launch.blocks;
}

void report(uint32_t mode, uint32_t id)
{
    if (mode != 2 || id >= kIds) fault("CrossCoreSetFlag: mode %u, id %u", mode, id);
    Blocks& blocks = blocks_for("CrossCoreSetFlag");
    const std::lock_guard held(blocks.lock);
    const uint32_t own = Blocks::own(), place = own % kMembers;
    for (uint32_t to = place ? own - place : own + 1; to <= (place ? own - place : own + 2); ++to) {
        Member& member = blocks.members[to];
        if (++member.reports[place == 2][id] > kMostReports) fault("cross-core counter %u passes 15", id);
        if (member.awaited == int(id) && blocks.take(to, id)) blocks.resume(member);
    }
}

void await_report(uint32_t id)
{
    if (id >= kIds) fault("CrossCoreWaitFlag: id %u", id);
    Blocks& blocks = blocks_for("CrossCoreWaitFlag");
    std::unique_lock held(blocks.lock);
    if (!blocks.take(Blocks::own(), id)) blocks.sleep(held, id);
}

void meet_all()
{
    Blocks& blocks = blocks_for("SyncAll");
    std::unique_lock held(blocks.lock);
    if (++blocks.at_barrier < blocks.members.size()) return blocks.sleep(held, kIds);
    blocks.at_barrier = 0;
    for (Member& member : blocks.members) {
        if (member.awaited == int(kIds)) blocks.resume(member);
    }
}

}  // namespace ascdsl_machine
