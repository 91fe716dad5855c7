// Call a harness's own mutator. What it asks of the engine in turn is done by Python's.
#include <sys/mman.h>

#include "runtime.h"

enum { RUNS_PER_CROSSING = 8 };

static size_t (*mutator)(u8 *data, size_t size, size_t room, unsigned seed);
static size_t (*crosser)(const u8 *a, size_t a_size, const u8 *b, size_t b_size, u8 *out, size_t room, unsigned seed);

static size_t ask_python(u8 *data, size_t size, size_t room) {
    volatile struct mutation *mutation = &shared->mutation;
    char signal = WANTS_MUTANT;
    mutation->room = MIN(room, MUTANT_BYTES);
    copy(shared->mutant, data, mutation->size = MIN(size, mutation->room));
    mutation->wanted = 1;
    SYS(write, CONTROL_FD, &signal, 1);
    while (SYS(read, CONTROL_FD, &signal, 1) && mutation->wanted) continue;
    copy(data, shared->mutant, size = MIN(mutation->size, room));
    return size;
}

void find_mutators(u8 *base, const struct placement *placement) {
    if (placement->mutator) mutator = (void *)(base + placement->mutator);
    if (placement->crosser) crosser = (void *)(base + placement->crosser);
    if (!placement->engine) return;
    u64 at = (u64)base + placement->engine, size = at % PAGE + FAR_JUMP_SIZE;
    SYS(mprotect, at & -PAGE, size, PROT_READ | PROT_WRITE | PROT_EXEC);
    write_far_jump((u8 *)at, ask_python);
    SYS(mprotect, at & -PAGE, size, PROT_READ | PROT_EXEC);
}

// The batch's inputs start with the parent and a second input to cross it with.
void make_mutant(struct run *run) {
    struct mutation order = shared->mutation;
    u8 *parent = shared->inputs, *out = shared->inputs + run->offset;
    u32 seed = order.seed + shared->batch.next;
    refuel(INT64_MAX);
    copy(out, parent, order.parent_size);
    size_t size = crosser && (!mutator || seed % RUNS_PER_CROSSING == 0)
        ? crosser(parent, order.parent_size, parent + order.parent_size, order.other_size, out, order.max_size, seed)
        : mutator(out, order.parent_size, order.max_size, seed);
    run->size = MIN(size, order.max_size);
    forget_start();
    refuel(shared->batch.fuel);
}
