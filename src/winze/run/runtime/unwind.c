// Let exceptions and backtraces pass through copied code.
//
// One frame description covers a whole copy. It adds a frame of no size that "returns" to the original
// instruction, from where the module's own tables take over. As a signal frame, it stays distinct from that one.
#include <dlfcn.h>
#include <link.h>

#include "runtime.h"

enum { FRAMES_AT = 256 };  // in the page of slots
enum { UDATA4 = 0x03, FROM_HERE = 0x1b, FROM_INDEX = 0x3b, DEF_CFA = 0x0c, VAL_EXPRESSION = 0x16 };
enum { CONST8 = 0x0e, CONST1S = 0x09, AND = 0x1a, MINUS = 0x1c, PLUS = 0x22, BREG = 0x70, DEREF_SIZE = 0x94 };

struct __attribute__((packed)) frames {
    u8 index[4];
    int32_t to_common, entries, to_code, to_entry;
    u32 common_length, common_id;
    u8 common[16];
    u32 entry_length, entry_to_common;
    int32_t entry_to_code, code_size;
    u8 rule[7];
    u64 code;
    u8 round[5];
    u64 origins;
    u8 load[4];
    u64 base;
    u8 add[4];
    u32 end;
};

struct description {
    struct frames frames;
    ElfW(Phdr) parts[2];
};

static struct description *description_of(const struct module *module) {
    return (void *)(module->region + module->plan.slots + FRAMES_AT);
}

void describe_frames(const struct module *module) {
#define AT(field) ((int32_t)offsetof(struct frames, field))
    struct description *description = description_of(module);
    u8 *here = (u8 *)description, *code = module->region + module->plan.code;
    description->frames = (struct frames){
        {1, FROM_HERE, UDATA4, FROM_INDEX}, AT(common_length) - AT(to_common), 1, code - here, AT(entry_length),
        AT(entry_length) - AT(common_id), 0,
        {1, 'z', 'R', 'S', 0, 1, 0x78, RETURN_REGISTER, 1, FROM_HERE, DEF_CFA, STACK_REGISTER, 0},
        AT(end) - AT(entry_to_common), AT(entry_to_common) - AT(common_length),
        code - here - AT(entry_to_code), module->plan.code_size,
        // return address = base + origins[(address - 1 - code) / 4]
        {0, VAL_EXPRESSION, RETURN_REGISTER, AT(add) + 1 - AT(rule) - 4, BREG + RETURN_REGISTER, 0x7f, CONST8},
        (u64)code, {MINUS, CONST1S, 0xfc, AND, CONST8}, (u64)module->region + module->plan.origins,
        {PLUS, DEREF_SIZE, 4, CONST8}, (u64)module->base, {PLUS}, 0,
    };
    u64 size = code + module->plan.code_size - here;
    description->parts[0] = (ElfW(Phdr)){.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_memsz = size};
    description->parts[1] = (ElfW(Phdr)){.p_type = PT_GNU_EH_FRAME, .p_memsz = AT(common_length)};
}

// glibc's struct dl_find_object, which is newer than the oldest glibc that the runtime builds with.
struct found_object {
    u64 flags;
    void *start, *end, *link_map, *frames;
};

EXPORT int find_object(void *address, struct found_object *found) __asm__("_dl_find_object");
int find_object(void *address, struct found_object *found) {
    static __typeof__(find_object) *next;
    if (!next) next = dlsym(RTLD_NEXT, "_dl_find_object");
    for (const struct module *module = modules; module < modules + module_count; module++) {
        u8 *code = module->region + module->plan.code;
        if ((u64)((u8 *)address - code) >= module->plan.code_size) continue;
        next(module->base + module->plan.original_start, found);
        *found = (struct found_object){0, code, code + module->plan.code_size, found->link_map, description_of(module)};
        return 0;
    }
    return next(address, found);
}

// Older unwinders, and LLVM's, search this list instead.
EXPORT int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    static __typeof__(dl_iterate_phdr) *next;
    if (!next) next = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    int result = next(visit, data);
    for (const struct module *module = modules; !result && module < modules + module_count; module++) {
        if (!module->plan.code_size) continue;
        struct description *description = description_of(module);
        struct dl_phdr_info info = {(u64)description, "[winze]", description->parts, 2, 0, 0, 0, 0};
        result = visit(&info, offsetof(struct dl_phdr_info, dlpi_adds), data);
    }
    return result;
}
