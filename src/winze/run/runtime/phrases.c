// What a program says is coverage too: one that is driven by tables takes the same edges for every answer.
// Each word has a counter, or one for each word that it follows after a space.
// Numbers and echoes of the input are left out.
#include "runtime.h"

enum { MIN_WORD = 3 };

static u32 noted[FIRST_COUNTER];  // the latest run that said each phrase

static bool is_letter(u8 byte) { return (u8)((byte | 32) - 'a') < 26; }
static bool is_digit(u8 byte) { return (u8)(byte - '0') < 10; }
static bool is_text(u8 byte) { return (u8)(byte - ' ') < 95 || byte == '\n' || byte == '\t'; }

void overhear(const u8 *text, u64 size) {
    struct batch *batch = &shared->batch;
    u32 heard = batch->said_bytes;
    if (!(batch->asks & PHRASES) || heard >= SAID_BYTES || !text) return;
    size = MIN(size, SAID_BYTES - heard);
    copy(batch->said + heard, text, size);
    batch->said_bytes = heard + size;
}

void hash_output(const u8 *text, u64 size) {
    if (!(shared->batch.asks & HASH_OUTPUT) || !text) return;
    u64 *hash = &shared->runs[shared->batch.next % MAX_BATCH].output;
    for (u64 at = 0; at < size; at++) *hash = (*hash + text[at] + 1) * 0x9e3779b97f4a7c15;
}

static bool holds(const u8 *text, u64 size, const u8 *word, u32 length) {
    for (u64 at = 0; at + length <= size; at++) {
        u32 same = 0;
        while (same < length && !((text[at + same] ^ word[same]) & ~32)) same++;
        if (same == length) return true;
    }
    return false;
}

void note_phrases(struct run *run, u32 asks) {
    const u8 *said = shared->batch.said, *input = shared->inputs + run->offset % INPUT_BYTES;
    u32 size = MIN(shared->batch.said_bytes, SAID_BYTES), previous = 0, previous_end = 0;
    if (!(asks & FLAG_PHRASES)) asks &= ~FLAG_NEW;
    u64 input_size = MIN(run->size, ECHO_BYTES), path_size = text_length(settings.input, PATH_BYTES);
    // Pixels and other data spell words too, but seldom make whole lines of text.
    for (u32 at = 0; at < size; at++)
        if (!is_text(said[at])) size = 0;
    while (size && said[size - 1] != '\n') size--;
    for (u32 at = 0; at < size; at++) {
        u32 start = at, hash = 0;
        bool is_word = true;
        for (; at < size && (is_letter(said[at]) || is_digit(said[at])); at++)
            hash = (hash ^ said[at]) * 0x01000193, is_word &= is_letter(said[at]);
        if (!is_word || at - start < MIN_WORD) continue;
        if (holds((u8 *)settings.input, path_size, said + start, at - start)) continue;
        if (holds(input, input_size, said + start, at - start)) continue;
        if (start != previous_end + 1 || said[previous_end] != ' ') previous = 0;
        u32 counter = PHRASE_COUNTERS + ((previous * 31 + hash) * 0x9e3779b1u >> 16);
        if (noted[counter] != shared->batch.serial) note(run, asks, counter, 1);
        noted[counter] = shared->batch.serial;
        previous = hash, previous_end = at;
        run->phrases = run->phrases * 31 + hash;
    }
}
