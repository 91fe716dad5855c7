// The file that Python and a decoder's host share. run/protocol.py reads this, so it keeps to plain enums and structs.
#pragma once
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

// A code's last byte is its size. The time limit is for a run, so a run takes few codes.
enum { CODE_BYTES = 16, RESULT_BYTES = 248, CODES_PER_RUN = 64 };
enum { MAX_CODES = 16384, MAX_BOUNDS = 16385, TEXT_BYTES = 4063232 };
// A host that starts in any state but the first knows that its forerunner died at `next`.
enum { IDLE = 0, DECODING = 1, HUNG = 2 };

struct slate {
    u32 count;
    u32 next;
    u32 state;
    u64 code_bytes;  // of the decoder and all the libraries in its process
    char name[64];
    char problem[512];
    u8 codes[MAX_CODES][CODE_BYTES];
    u8 statuses[MAX_CODES];
    u16 lengths[MAX_CODES];
    u32 bounds[MAX_BOUNDS];
    u8 text[TEXT_BYTES];
};
