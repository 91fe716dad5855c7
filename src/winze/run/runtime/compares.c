// Record the operands of compares. It runs between two of the target's instructions.
#include "runtime.h"

static u64 hits[MAX_SITES];  // the run's serial number above the count, so that no run has to clear them

static u64 record_text(u8 *to, const char *text, u64 length, u32 kind) {
    length = kind == STRINGS ? TEXT_BYTES : MIN(length, TEXT_BYTES);
    if (kind != MEMORY) length = text_length(text, length);
    copy(to, text, length);
    return length;
}

void log_compare(u64 left, u64 right, u64 length, u32 site) {
    struct batch *batch = &shared->batch;
    u32 kind = site >> KIND_SHIFT, index = batch->compares, text = batch->texts;
    site &= MAX_SITES - 1;
    if (watch < WATCHING || shared->is_forced[site] != batch->forced_only) return;
    u32 hit = hits[site] >> 32 == batch->serial ? hits[site] : 0;
    hits[site] = (u64)batch->serial << 32 | (hit + 1);
    if (hit - batch->skipped_hits >= HITS_PER_SITE || index >= MAX_COMPARES) return;
    if (kind >= STRINGS) {
        if (text >= MAX_TEXTS || !left || !right) return;
        left = record_text(shared->texts[text][0], (char *)left, length, kind);
        right = record_text(shared->texts[text][1], (char *)right, length, kind);
        batch->texts = text + 1;
    }
    shared->compares[index] = (struct compare){site, text, left, right};
    batch->compares = index + 1;
}
