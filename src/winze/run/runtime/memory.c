// Put a process's memory back as it was. The kernel says which pages have been written: those that
// this process no longer shares with its parent. They are asked for again only after a page fault.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime.h"

enum { MAX_RANGES = 2048, MAX_SPANS = 1 << 16, MAX_MAPPINGS = 256, PAGES_AT_ONCE = 4096, PAGEMAP_FD = SHARED_FD };
enum { KEPT_HEAP = 64 << 20, BYTES_PER_WORK = 32, KERNEL_WORK = 1500, SPARE_BYTES = 64 * PAGE, MIN_RUNS = 1000 };

struct span {
    u8 *start, *end, *saved;
};

u8 *stack_base;
static struct span ranges[MAX_RANGES], written[MAX_SPANS], mappings[MAX_MAPPINGS];
static u32 range_count, written_count, mapping_count;
static u8 *first_break, *heap_break, *real_break;
static long faults;
static u64 restores, written_bytes, first_written_bytes;
static bool overflowed;

extern u8 __ehdr_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

static bool is_resident(u64 page) { return page >> 62; }  // present or swapped
static bool is_written(u64 page) { return page >> 62 & 1 || (page >> 63 && page >> 56 & 1 && !(page >> 61 & 1)); }

static void find_pages(const struct span *range, bool (*wanted)(u64 page)) {
    static u64 pages[PAGES_AT_ONCE];
    u64 end = whole_pages((u64)range->end) / PAGE;
    for (u64 first = (u64)range->start / PAGE; first < end; first += PAGES_AT_ONCE) {
        long size = SYS(pread64, PAGEMAP_FD, pages, 8 * MIN(end - first, PAGES_AT_ONCE), 8 * first);
        if (size <= 0) give_up("winze's runtime cannot read /proc/self/pagemap\n");
        for (long i = 0; i < size / 8; i++) {
            if (!wanted(pages[i])) continue;
            u8 *page = (u8 *)((first + i) * PAGE), *start = MAX(page, range->start);
            bool joins = written_count && start != range->start && written[written_count - 1].end == start;
            if (!joins && written_count == MAX_SPANS) overflowed = true, written_count = 0;
            if (!joins) written[written_count++] = (struct span){start, 0, range->saved + (start - range->start)};
            written[written_count - 1].end = page + PAGE;
        }
    }
}

static u8 *read_address(char **text) {
    u64 value = 0;
    for (char digit; (digit = *(*text)++) >= '0';) value = value * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    return (u8 *)value;
}

static void add_range(u8 *start, u8 *end, bool from_file) {
    if (start >= end) return;
    if (range_count == MAX_RANGES) give_up("winze's runtime cannot save so many mappings\n");
    ranges[range_count++] = (struct span){start, end, (u8 *)from_file};
}

// Writable private memory, without the runtime's own and the unused part of the stack.
static void list_ranges(u8 *stack_pointer) {
    static char text[1 << 20];
    int file = SYS(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY);
    char *end = text;
    for (long got; (got = SYS(read, file, end, text + sizeof text - end)) > 0;) end += got;
    SYS(close, file);
    for (char *at = text; at < end;) {
        u8 *start = read_address(&at), *stop = read_address(&at);
        bool wanted = at[1] == 'w' && at[3] == 'p', from_file = false;
        while (at < end && *at++ != '\n') from_file |= *at == '/';
        if (!wanted) continue;
        if (start <= stack_pointer && stack_pointer <= stack_base && stack_base < stop) start = stack_pointer;
        add_range(start, MIN(stop, __ehdr_start), from_file);
        add_range(MAX(start, (u8 *)whole_pages((u64)_end)), stop, from_file);
    }
}

void take_snapshot(u8 *stack_pointer) {
    int pagemap = SYS(openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
    SYS(dup3, pagemap, PAGEMAP_FD, O_CLOEXEC);
    SYS(close, pagemap);
    first_break = heap_break = real_break = (u8 *)SYS(brk, 0);
    list_ranges(stack_pointer);
    for (struct span *range = ranges; range < ranges + range_count; range++) {
        bool from_file = range->saved;
        // Copying is fastest between equal places in a page.
        range->saved = (u8 *)reserve(range->end - range->start + PAGE) + (u64)range->start % PAGE;
        written_count = 0;
        if (from_file) written[written_count++] = *range;
        else find_pages(range, is_resident);
        for (struct span *span = written; span < written + written_count; span++)
            copy(span->saved, span->start, span->end - span->start);
    }
}

void restore_memory(void) {
    for (; mapping_count; mapping_count--) {
        struct span *mapping = &mappings[mapping_count - 1];
        SYS(munmap, mapping->start, mapping->end - mapping->start);
    }
    heap_break = first_break;
    if (real_break - first_break > KEPT_HEAP) real_break = (u8 *)SYS(brk, first_break + KEPT_HEAP);
    struct rusage usage;
    SYS(getrusage, RUSAGE_THREAD, &usage);
    if (faults != usage.ru_minflt + usage.ru_majflt) {
        faults = usage.ru_minflt + usage.ru_majflt;
        written_count = 0;
        for (u32 i = 0; i < range_count; i++) find_pages(&ranges[i], is_written);
    }
    written_bytes = 0;
    for (struct span *span = written; span < written + written_count; span++) {
        copy(span->start, span->saved, span->end - span->start);
        written_bytes += span->end - span->start;
    }
    if (!restores++) first_written_bytes = written_bytes;
}

// A page once written is restored for ever, so a new child is cheaper after a run that wrote many.
bool snapshot_worn(void) {
    return overflowed || (restores > MIN_RUNS && written_bytes > 2 * first_written_bytes + SPARE_BYTES);
}

u64 heap_growth(void) { return heap_break > first_break ? heap_break - first_break : 0; }

// The kernel keeps the heap's pages between runs. What it would hand out as new is cleared here.
static u8 *move_break(u8 *wanted) {
    u8 *used = real_break;
    if (!wanted) return heap_break;
    if (wanted > heap_break) charge((wanted - heap_break) / BYTES_PER_WORK);
    if (wanted > real_break && (real_break = (u8 *)SYS(brk, wanted)) != wanted) return heap_break;
    if (wanted > heap_break) zero(heap_break, MIN(wanted, (u8 *)whole_pages((u64)used)) - heap_break);
    return heap_break = wanted;
}

static struct span *mapping_with(u8 *start, u64 size) {
    for (struct span *mapping = mappings; mapping < mappings + mapping_count; mapping++)
        if (mapping->start <= start && start + size <= mapping->end) return mapping;
    return NULL;
}

// False if the call would change memory that is older than the snapshot.
bool track_memory_call(struct system_call *call) {
    long *a = call->arguments, number = call->number;
    if (number == SYS_brk) return call->number = (long)move_break((u8 *)a[0]), true;
    struct span *old = mapping_with((u8 *)a[0], a[1]);
    if (number == SYS_munmap && !old) return call->number = 0, true;  // the next run needs it again
    bool is_new = number == SYS_mmap && !(a[3] & MAP_FIXED);
    if (mapping_count == MAX_MAPPINGS || !(is_new || old) || (number == SYS_mremap && a[3] & MREMAP_FIXED)) return false;
    charge(KERNEL_WORK);
    long result = call->number = raw_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (failed(result)) return true;
    bool released = number == SYS_munmap || number == SYS_mremap;
    if (released && old->start == (u8 *)a[0] && old->end == old->start + whole_pages(a[1])) *old = mappings[--mapping_count];
    if (is_new || number == SYS_mremap)
        mappings[mapping_count++] = (struct span){(u8 *)result, (u8 *)result + whole_pages(a[is_new ? 1 : 2]), NULL};
    return true;
}
