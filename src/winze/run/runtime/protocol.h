// What Python and the runtime share. run/protocol.py reads this file, so it keeps to plain enums and structs.
#pragma once
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

// Descriptors from SAVED_FD to LIBRARY_FD are the runtime's.
enum { SAVED_FD = 200, CONTROL_FD = 232, SHARED_FD = 233, LIBRARY_FD = 234 };
enum { PATH_BYTES = 4096, MAX_MODULES = 512, NAMES_BYTES = 65536 };

// Code to put over a compare in a module's copy, so that a checksum always passes.
enum { MAX_FORCED = 16 };
struct forcing {
    u32 offset;
    u32 size;
    char code[16];
};

// Starting: Python names the libraries to open early, and the runtime sends all its modules' paths. Each
// name ends in a zero byte. Python answers with one `placement` for each module and then with `settings`.
// The runtime sends one byte when it is ready.
struct placement {
    u32 first_counter;
    u32 first_site;
    u64 harness;  // the addresses of LLVMFuzzerTestOneInput and LLVMFuzzerInitialize in the module, or 0
    u64 initialize;
    u64 mutator;  // likewise LLVMFuzzerCustomMutator, LLVMFuzzerCustomCrossOver and LLVMFuzzerMutate
    u64 crosser;
    u64 engine;
    char plan[PATH_BYTES];  // empty to leave the module alone
    struct forcing forced[MAX_FORCED];
    u64 results_at;
    char results[64];  // a file for what the probes write, if Python is to read it; its first page is the clock
};

struct settings {
    u32 server;   // its number in `batch.turn`
    u32 reuse;    // run many inputs in one child
    u32 restore;  // the child's memory can be put back
    u32 prelude;  // run the start of main only once
    u32 probed;   // hold the clock and the random numbers still, and tune malloc
    u32 reads_stdin;
    u32 check_leaks;
    u32 record_stacks;
    u32 may_reject;
    i64 time;
    char scratch[PATH_BYTES];
    char input[PATH_BYTES];
    char output[PATH_BYTES];
};

// The first page of a plan's file. Places are offsets in the region that holds the module's copy.
struct plan {
    u32 marks;
    u32 counters;
    u32 slots;
    u32 landings;
    u32 code;
    u32 code_size;
    u32 origins;
    u32 region_size;
    u32 original_start;
    u32 groups;
    u32 sites;
    u32 references;
    u32 patches;
    u32 landing_entries;
    u32 clock;  // 0 if the probes need none
};

struct slots {
    u64 region;
    u64 landings;
    u64 code_start;
    u64 first_site;
    u64 compare;
    u64 system_call;
    u64 cut;
};

enum { KIND_SHIFT = 28, STRINGS = 5, BOUNDED_STRINGS = 6, MEMORY = 7 };

// How a run ended. Each has its own map of what has been seen.
enum { EXITED = 0, KEPT_MEMORY = 1, CUT = 2, SIGNALLED = 3, ENDINGS = 4 };
// What a batch asks for.
enum { FLAG_NEW = 1, LIST_EDGES = 2, PHRASES = 4, FLAG_PHRASES = 8, HASH_OUTPUT = 16 };
// A harness's own mutator is to make each input. The batch is to end at its first crash.
enum { MUTATE = 64, UNTIL_CRASH = 128 };
// The first counters stand for exit statuses, signals and 65,536 phrases.
enum { SIGNAL_COUNTERS = 256, PHRASE_COUNTERS = 384, FIRST_COUNTER = 65920, TOP_BUCKET = 128 };
enum { SAID_BYTES = 256, ECHO_BYTES = 4096 };
enum { MAX_BATCH = 4096, INPUT_BYTES = 4194304, MAX_COUNTERS = 16777216, MAX_SITES = 8388608 };
// A batch ends early once a list is longer than ENOUGH_RECORDS.
enum { ENOUGH_RECORDS = 65536, MAX_EDGES = 2097152, MAX_COMPARES = 131072, MAX_TEXTS = 16384 };
enum { TEXT_BYTES = 64, HITS_PER_SITE = 64 };
// Work is counted in edges, which take about a nanosecond. Fuel is counted in turns of a loop.
enum { WORK_PER_FUEL = 8 };

struct batch {
    u32 turn;  // the server that is to run it; 0 when it is done
    u32 count;
    u32 next;
    u32 asks;
    i64 fuel;
    u32 skipped_hits;  // a compare is recorded only after this many visits
    u32 forced_only;   // record the compares that are forced, rather than the others
    u32 running;
    u32 serial;  // counts runs
    u32 child;
    u32 children;  // counts forks
    u32 edges;
    u32 compares;
    u32 texts;
    u32 cut;
    u64 system_work;
    u32 spoils;  // counts the runs that could not be rewound
    u32 spoiled_by;
    u32 input_used;
    u32 fault_place;  // the address of a bad access in its module
    u32 late_bytes;
    u32 said_bytes;
    u8 said[SAID_BYTES];  // the start of a run's output
    char denied[PATH_BYTES];
};

struct run {
    u32 offset;
    u32 size;
    u32 ending;
    u32 status;
    u32 novel;
    u32 edges_end;
    u32 compares_end;
    u32 returned;  // by a harness
    u32 phrases;   // a hash of those that it said
    u64 output;    // a hash of its standard output
    u64 work;
    u64 fuel_used;
};

struct edge {
    u32 counter;
    u32 count;
};

struct compare {
    u32 site;
    u32 text;
    u64 left;  // for texts, their lengths
    u64 right;
};

// The runtime sends this byte for Python to mutate `shared.mutant`, clear `wanted` and answer with a byte.
enum { WANTS_MUTANT = 1, MUTANT_BYTES = 1048576 };
struct mutation {
    u32 parent_size;
    u32 other_size;
    u32 max_size;
    u32 seed;
    u32 wanted;
    u32 size;
    u32 room;
};

// A run that dies leaves one stack. One that gets SIGPROF leaves a stack each time.
enum { MAX_FRAMES = 256, MAX_STACKS = 48, MAPPINGS_BYTES = 524288 };
struct stack {
    u64 depth;
    u64 frames[MAX_FRAMES];
};

struct stacks {
    u32 count;
    u32 signal;
    u64 address;
    u64 stack_pointer;
    u64 mappings_bytes;
    struct stack taken[MAX_STACKS];
    u8 mappings[MAPPINGS_BYTES];
};

struct shared {
    struct batch batch;
    struct run runs[MAX_BATCH];
    u8 late[NAMES_BYTES];  // the libraries that a run opened
    u8 inputs[INPUT_BYTES];
    struct edge edges[MAX_EDGES];
    struct compare compares[MAX_COMPARES];
    u8 texts[MAX_TEXTS][2][TEXT_BYTES];
    u8 is_forced[MAX_SITES];
    u32 seen[ENDINGS][MAX_COUNTERS];  // the counts seen so far, ORed together
    struct stacks stacks;
    struct mutation mutation;
    u8 mutant[MUTANT_BYTES];
};
