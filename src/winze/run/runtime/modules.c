// Load each module's plan: map its copy beside it, and send its functions there.
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "runtime.h"

struct module modules[MAX_MODULES];
u32 module_count;
int (*harness)(const u8 *data, size_t size), (*initialize_harness)(int *argc, char ***argv);

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static struct loaded {
    struct dl_phdr_info info;
    struct module *module;
    u32 survey;  // the latest that found it; 0 for a free entry
    bool is_new;
} loaded[MAX_MODULES];
static u32 survey;

static int note_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)unused;
    bool is_copy = size < sizeof *info;
    bool is_kernels = info->dlpi_addr && info->dlpi_addr == getauxval(AT_SYSINFO_EHDR);
    if (is_kernels || is_copy || info->dlpi_addr == (u64)&__ehdr_start) return 0;
    struct loaded *entry = NULL;
    for (struct loaded *each = loaded; each < loaded + MAX_MODULES; each++)
        if (each->survey ? each->info.dlpi_phdr == info->dlpi_phdr : !entry) entry = each;
    if (!entry) give_up("winze's runtime cannot handle so many libraries\n");
    if (!entry->survey) *entry = (struct loaded){*info, .is_new = true};
    entry->survey = survey;
    return 0;
}

static u64 list_bytes(const struct plan *plan) {
    return 4 * (plan->groups + 1ul + plan->references + 2 * plan->patches + 2 * plan->landing_entries);
}

static void forget(struct loaded *unloaded) {
    if (unloaded->module) {
        struct module old = *unloaded->module;
        *unloaded->module = (struct module){0};
        SYS(munmap, old.region, old.plan.region_size);
        SYS(munmap, old.group_starts, list_bytes(&old.plan));
    }
    *unloaded = (struct loaded){0};
}

static void protect_code(const struct dl_phdr_info *info, int protection) {
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
        u64 start = info->dlpi_addr + part->p_vaddr;
        int own = part->p_flags & PF_W ? PROT_WRITE : 0;
        if (SYS(mprotect, start & -PAGE, start % PAGE + part->p_memsz, protection | own))
            give_up("winze's runtime may not change the program's code in memory\n");
    }
}

// Jumps between the module and its copy reach 2 GB. The room just after a program is left to its heap.
static u8 *map_near(u64 code, u64 size) {
    const i64 step = 1 << 20, reach = 1536 << 20;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    bool room_below = code > 2 * reach;
    for (i64 moved = step; moved < reach; moved += step) {
        u64 at = (room_below ? code - size - moved : code + reach - moved) & -PAGE;
        if ((u64)SYS(mmap, at, size, PROT_READ | PROT_WRITE, flags, -1) == at) return (u8 *)at;
    }
    give_up("winze's runtime found no room for a copy of the code\n");
}

static void read_plan(int file, void *to, u64 size, u64 offset) {
    if ((u64)SYS(pread64, file, to, size, offset) != size) give_up("winze's runtime cannot read a cached plan\n");
}

// What the probes write outlives the process that ran, so that its parent can read it.
static void share_results(const struct module *module, const struct placement *placement) {
    int access = PROT_READ | PROT_WRITE, flags = MAP_SHARED | MAP_FIXED;
    if (!placement->results[0]) {
        SYS(mmap, module->region, module->plan.slots, access, flags | MAP_ANONYMOUS, -1);
    } else {
        int file = SYS(openat, AT_FDCWD, placement->results, O_RDWR);
        if (file < 0) give_up("winze's runtime cannot open the file for its results\n");
        SYS(mmap, module->region, module->plan.slots, access, flags, file, placement->results_at);
        if (module->plan.clock) SYS(mmap, module->region + module->plan.clock, PAGE, access, flags, file, 0);
        SYS(close, file);
    }
    if (!module->plan.clock) *(i64 *)module->region = INT64_MAX;  // fuel
}

static struct module *load_plan(const struct dl_phdr_info *info, const struct placement *placement) {
    struct module *module = modules;
    while (module->region) module++;
    struct plan *plan = &module->plan;
    int file = SYS(openat, AT_FDCWD, placement->plan, O_RDONLY);
    read_plan(file, plan, sizeof *plan, 0);
    u8 *base = module->base = (u8 *)info->dlpi_addr;
    u8 *region = module->region = map_near((u64)base + plan->original_start, plan->region_size);
    module->first_counter = placement->first_counter;
    share_results(module, placement);
    // A fork copies no page tables for shared memory.
    int shared_memory = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    SYS(mmap, region + plan->landings, plan->origins - plan->landings, PROT_READ | PROT_WRITE, shared_memory, -1);
    read_plan(file, region + plan->code, plan->code_size, PAGE);
    SYS(mmap, region + plan->origins, plan->code_size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, PAGE + plan->code_size);
    u64 size = list_bytes(plan);
    u32 *list = module->group_starts = reserve(size);
    read_plan(file, list, size, PAGE + 2 * (u64)plan->code_size);
    SYS(mprotect, list, size, PROT_READ);
    SYS(close, file);

    *(struct slots *)(region + plan->slots) = (struct slots){
        (u64)region, (u64)region + plan->landings, (u64)base + plan->original_start, placement->first_site,
        (u64)log_compare, (u64)system_call, (u64)cut,
    };
    describe_frames(module);
    list += plan->groups + 1;
    for (u32 i = 0; i < plan->references; i++) *(u32 *)(region + *list++) += base - region;
    for (const struct forcing *each = placement->forced; each < placement->forced + MAX_FORCED; each++)
        copy(region + plan->code + each->offset, each->code, each->size);
    u32 *patches = list;
    list += 2 * plan->patches;
    for (u32 i = 0; i < plan->landing_entries; i++, list += 2) ((u32 *)(region + plan->landings))[list[0]] = list[1];
    SYS(mprotect, region + plan->slots, plan->code - plan->slots, PROT_READ);
    SYS(mprotect, region + plan->code, plan->code_size, PROT_READ | PROT_EXEC);
    module_count = MAX(module_count, module - modules + 1);

    protect_code(info, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (u32 i = 0; i < plan->patches; i++) write_jump(base + patches[2 * i], region + patches[2 * i + 1]);
    protect_code(info, PROT_READ | PROT_EXEC);
    return module;
}

bool find_new_modules(void) {
    survey++;
    dl_iterate_phdr(note_module, NULL);
    bool any = false;
    for (struct loaded *each = loaded; each < loaded + MAX_MODULES; each++) {
        if (each->survey && each->survey != survey) forget(each);
        any |= each->is_new;
    }
    return any;
}

u64 list_new_modules(char *names, u64 room) {
    u64 used = 0;
    for (const struct loaded *each = loaded; each < loaded + MAX_MODULES; each++) {
        u64 size = each->is_new ? text_length(each->info.dlpi_name, PATH_BYTES - 1) + 1 : 0;
        if (used + size > room) break;
        copy(names + used, each->info.dlpi_name, size);
        used += size;
    }
    return used;
}

bool load_new_modules(int control) {
    char *paths = reserve(MAX_MODULES * PATH_BYTES);
    SYS(sendto, control, paths, list_new_modules(paths, MAX_MODULES * PATH_BYTES), MSG_NOSIGNAL);
    SYS(munmap, paths, MAX_MODULES * PATH_BYTES);
    for (struct loaded *each = loaded; each < loaded + MAX_MODULES; each++) {
        static struct placement placement;
        if (!each->is_new) continue;
        if (!receive(control, &placement, sizeof placement)) return false;
        each->is_new = false;
        if (placement.plan[0]) each->module = load_plan(&each->info, &placement);
        find_mutators((u8 *)each->info.dlpi_addr, &placement);
        if (placement.harness && !harness) harness = (void *)(each->info.dlpi_addr + placement.harness);
        if (placement.initialize && !initialize_harness)
            initialize_harness = (void *)(each->info.dlpi_addr + placement.initialize);
    }
    return true;
}

// The loader calls an empty function for debuggers to stop at: after mapping libraries, before running them.
void follow_loader(void (*on_change)(void)) {
    u64 at = _r_debug.r_brk, size = at % PAGE + JUMP_SIZE;
    SYS(mprotect, at & -PAGE, size, PROT_READ | PROT_WRITE | PROT_EXEC);
    write_jump((u8 *)at, (u8 *)on_change);
    SYS(mprotect, at & -PAGE, size, PROT_READ | PROT_EXEC);
}
