// Read and clear the counters after a run. Only this file uses vector registers.
#include "runtime.h"

enum { LANES = 8 };
typedef u32 vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef u64 words __attribute__((vector_size(4 * LANES), aligned(4)));

void refuel(i64 fuel) {
    for (u32 i = 0; i < module_count; i++)
        if (modules[i].plan.groups) *(i64 *)modules[i].region = fuel;
}

// A count is new if its highest bit has not been seen: it falls into a new bucket of 1, 2-3, 4-7, ... 128 and more.
void note(struct run *run, u32 asks, u32 counter, u32 count) {
    u32 *seen = &shared->seen[run->ending][counter], listed = shared->batch.edges;
    u32 bucket = count >= TOP_BUCKET ? -(u32)TOP_BUCKET : 1u << (31 - __builtin_clz(count));
    if (asks & FLAG_NEW && bucket & ~*seen) {
        *seen |= run->ending == EXITED ? bucket : ~0u;
        run->novel = 1;
    }
    if (asks & LIST_EDGES && listed < MAX_EDGES) {
        shared->edges[listed] = (struct edge){counter, count};
        shared->batch.edges = listed + 1;
    }
}

static inline __attribute__((always_inline)) void scan(struct run *run, u32 asks, const struct module *module) {
    vector *counters = (vector *)(module->region + module->plan.counters);
    const vector *seen = (vector *)&shared->seen[run->ending][module->first_counter];
    const u32 *starts = module->group_starts;
    words *marks = (words *)(module->region + module->plan.marks), work = {0};
    for (u32 group = 0; group < module->plan.groups; group += sizeof *marks, marks++) {
        if (!((*marks)[0] | (*marks)[1] | (*marks)[2] | (*marks)[3])) continue;
        u32 ran = 0;  // this multiplication gathers the low bits of eight bytes
        for (int word = 0; word < 4; word++) ran |= ((*marks)[word] * 0x0102040810204080 >> 56) << 8 * word;
        *marks = *(words *)(module->lasting_marks + group);
        for (; ran; ran &= ran - 1) {
            u32 function = group + __builtin_ctz(ran), end = starts[function + 1] / LANES;
            for (u32 i = starts[function] / LANES; i < end; i++) {
                vector counts = counters[i];
                words new = (words)((counts & ~seen[i]) > (counts & seen[i]));
                if (asks & LIST_EDGES) new = (words)counts;
                if (__builtin_expect(!!(new[0] | new[1] | new[2] | new[3]), 0))
                    for (u32 lane = 0; lane < LANES; lane++)
                        if (counters[i][lane]) note(run, asks, module->first_counter + i * LANES + lane, counters[i][lane]);
                work += ((words)counts >> 32) + ((words)counts & 0xffffffff);
                counters[i] = (vector){0};
            }
        }
    }
    run->work += work[0] + work[1] + work[2] + work[3];
}

__attribute__((target_clones("avx2", "default"))) static void scan_modules(struct run *run, u32 asks) {
    for (const struct module *module = modules; module < modules + module_count; module++) {
        if (!module->plan.groups) continue;
        u64 burnt = shared->batch.fuel - *(i64 *)module->region;
        run->fuel_used = MAX(run->fuel_used, burnt);
        if (asks & LIST_EDGES) scan(run, asks | LIST_EDGES, module);
        else scan(run, asks & ~LIST_EDGES, module);
    }
}

// A function marks itself only on entry, and those of the prelude are not entered again.
void forget_start(void) {
    for (struct module *module = modules; module < modules + module_count; module++) {
        if (!module->plan.groups) continue;
        if (!module->lasting_marks) module->lasting_marks = reserve(module->plan.groups + sizeof(words));
        if (watch == PRELUDE) copy(module->lasting_marks, module->region + module->plan.marks, module->plan.groups);
    }
    collect(&(struct run){0}, watch == PRELUDE ? 0 : LIST_EDGES);  // no batch is under way yet
}

void collect(struct run *run, u32 asks) {
    run->novel = 0;
    run->work = shared->batch.system_work;
    run->fuel_used = run->work / WORK_PER_FUEL;
    if (run->ending != CUT) note(run, asks, (run->ending == SIGNALLED ? SIGNAL_COUNTERS : 0) + run->status, 1);
    if (run->ending == SIGNALLED && shared->batch.fault_place)
        note(run, asks, PHRASE_COUNTERS + shared->batch.fault_place % (FIRST_COUNTER - PHRASE_COUNTERS), 1);
    if (asks & PHRASES && run->ending == EXITED) note_phrases(run, asks);
    scan_modules(run, asks);
}
