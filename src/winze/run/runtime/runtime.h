// What the runtime's files offer each other.
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "machine.h"

#define EXPORT __attribute__((visibility("default")))
#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
    raw_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYS(name, ...) SYS_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline u64 whole_pages(u64 size) { return (size + PAGE - 1) & -(u64)PAGE; }
static inline bool failed(long result) { return result < 0 && result > -4096; }

static inline u64 text_length(const char *text, u64 limit) {
    u64 length = 0;
    while (length < limit && text[length]) length++;
    return length;
}

static inline bool same_text(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static inline bool receive(int socket, void *to, long size) {
    long got;
    while ((got = SYS(read, socket, to, size)) == -EINTR) continue;
    return got == size;
}

// start.c
enum { GAVE_UP = 125 };
extern struct settings settings;
extern struct shared *shared;
_Noreturn void give_up(const char *reason);
void *reserve(u64 size);
char *value_of(char *setting, const char *name);
void leave_preload_list(char **environment);

// modules.c
struct module {
    u8 *base, *region;
    struct plan plan;
    u32 *group_starts, first_counter;
    u8 *lasting_marks;  // of the functions that a run may be inside from its start
};
extern struct module modules[MAX_MODULES];
extern u32 module_count;
extern int (*harness)(const u8 *data, size_t size), (*initialize_harness)(int *argc, char ***argv);
bool find_new_modules(void);
u64 list_new_modules(char *names, u64 room);
bool load_new_modules(int control);
void follow_loader(void (*on_change)(void));

// in_place.c
extern bool runs_in_place;

// unwind.c
void describe_frames(const struct module *module);

// stacks.c
void record_stacks(void);
void mark_fault_places(void);

// mutators.c
void find_mutators(u8 *base, const struct placement *placement);
void make_mutant(struct run *run);

// server.c
extern int (*target_main)(int argc, char **argv, char **environment);
int serve(int argc, char **argv, char **environment);
_Noreturn void end_run(u32 ending, u32 status);
void end_prelude(void);
void cut(void);

// coverage.c
void refuel(i64 fuel);
void forget_start(void);
void note(struct run *run, u32 asks, u32 counter, u32 count);
void collect(struct run *run, u32 asks);

// phrases.c
void overhear(const u8 *text, u64 size);
void hash_output(const u8 *text, u64 size);
void note_phrases(struct run *run, u32 asks);

// compares.c
void log_compare(u64 left, u64 right, u64 length, u32 site);

// calls.c
struct system_call {
    long number, arguments[6];  // a served call's result replaces its number
};
enum { SERVED, NATIVE };
// Between runs; before the program has looked at its input; in a run; in a run that can still be undone.
enum watch { IDLE, PRELUDE, WATCHING, TRACKING };
extern enum watch watch;
extern u32 clock_reads;
int system_call(struct system_call *call);
void charge(u64 work);
void undo_signal_changes(void);

// prelude.c
bool belongs_to_prelude(const struct system_call *call);

// files.c
void save_descriptors(void);
void restore_descriptors(void);
void restore_positions(void);
void offer_input(const u8 *data, u64 size);
void make_files_real(void);
bool serve_file_call(struct system_call *call);

// memory.c
extern u8 *stack_base;
void take_snapshot(u8 *stack_pointer);
void restore_memory(void);
bool track_memory_call(struct system_call *call);
u64 heap_growth(void);
bool snapshot_worn(void);
