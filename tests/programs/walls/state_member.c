// corpus: [b"rl", b"l", b"rr"]
#include "common.h"

struct session {
    long requests;
    int user;
};

static APART void log_in(struct session *session) { session->user = 7; }

static APART void request(struct session *session) {
    session->requests++;
    if (!session->user)  // wall: state
        return;
    behind();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct session *session = calloc(1, sizeof *session);
    for (size_t i = 0; i < size; i++) {
        if (data[i] == 'l') log_in(session);
        if (data[i] == 'r') request(session);
    }
    free(session);
    return 0;
}
