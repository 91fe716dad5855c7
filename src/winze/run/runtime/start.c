// The way in: preloaded, the runtime takes over just before the program's own constructors run.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "runtime.h"

struct settings settings;
struct shared *shared;

void give_up(const char *reason) {
    SYS(write, 2, reason, text_length(reason, PATH_BYTES));
    for (;;) SYS(exit_group, GAVE_UP);
}

void *reserve(u64 size) {
    long memory = SYS(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (failed(memory)) give_up("winze's runtime is out of memory\n");
    return (void *)memory;
}

char *value_of(char *setting, const char *name) {
    while (*name && *name == *setting) name++, setting++;
    return !*name && *setting == '=' ? setting + 1 : NULL;
}

// Programs that the target starts must not load the runtime. Its path comes first in the list.
void leave_preload_list(char **environment) {
    for (; *environment; environment++) {
        char *value = value_of(*environment, "LD_PRELOAD"), *rest = value;
        if (!value) continue;
        while (*rest && *rest++ != ':') continue;
        copy(value, rest, text_length(rest, -1) + 1);
    }
}

// Rewinding clears the heap as it grows, so a heap without spare room is the cheapest to reuse.
static void tune_malloc(void) {
    mallopt(M_TOP_PAD, 0);
    mallopt(M_MMAP_THRESHOLD, harness ? 32 << 20 : 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    void *volatile first = malloc(1);
    free(first);
}

static void open_libraries(void) {
    char *names = reserve(NAMES_BYTES + 1);
    SYS(read, CONTROL_FD, names, NAMES_BYTES);
    for (char *name = names; *name; name += text_length(name, PATH_BYTES) + 1) dlopen(name, RTLD_LAZY);
    SYS(munmap, names, NAMES_BYTES + 1);
}

static void note_late_libraries(void) {
    if (find_new_modules()) shared->batch.late_bytes = list_new_modules((char *)shared->late, NAMES_BYTES);
}

typedef int start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini, void *end);

EXPORT int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                             void *stack_end) {
    start_main *start = dlsym(RTLD_NEXT, "__libc_start_main");
    if (runs_in_place) return start(main, argc, argv, init, fini, loader_fini, stack_end);
    leave_preload_list(argv + argc + 1);
    SYS(fcntl, CONTROL_FD, F_SETFD, FD_CLOEXEC);
    SYS(prctl, PR_SET_THP_DISABLE, 1);  // a huge page would make 2 MB look written
    shared = (void *)SYS(mmap, 0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_FD);
    if (failed((long)shared)) give_up("winze's runtime cannot map its shared memory\n");
    open_libraries();
    if (!find_new_modules() || !load_new_modules(CONTROL_FD)) give_up("");
    if (SYS(read, CONTROL_FD, &settings, sizeof settings) != sizeof settings) give_up("");
    SYS(close, SHARED_FD);
    SYS(close, LIBRARY_FD);
    if (settings.probed) tune_malloc();
    if (settings.probed && !settings.reuse) follow_loader(note_late_libraries);
    stack_base = stack_end;
    target_main = main;
    return start(serve, argc, argv, init, fini, loader_fini, stack_end);
}
