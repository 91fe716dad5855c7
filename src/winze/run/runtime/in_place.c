// Put probes into a program that then runs once, as it would without winze.
//
// The runtime keeps no descriptor, since the program owns them all: it calls Python anew for each library.
#include <link.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "runtime.h"

bool runs_in_place;
static struct sockaddr_un watcher = {.sun_family = AF_UNIX};
static u64 watcher_size;

// After the placements, Python says whether it wants to hear of libraries that are loaded later.
static bool ask_for_plans(void) {
    bool wants_more = false;
    if (!find_new_modules()) return false;
    int control = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (!SYS(connect, control, &watcher, watcher_size) && load_new_modules(control))
        receive(control, &wants_more, sizeof wants_more);
    SYS(close, control);
    return wants_more;
}

static void on_loader_change(void) {
    if (_r_debug.r_state == RT_CONSISTENT) ask_for_plans();
}

// Python appends WINZE_WATCHER to the environment, and then the settings that are only there for the runtime.
__attribute__((constructor)) static void start_in_place(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    char **ours = environment, *name = NULL;
    while (*ours && !(name = value_of(*ours, "WINZE_WATCHER"))) ours++;
    if (!name) return;
    while (*ours) *ours++ = NULL;
    leave_preload_list(environment);

    runs_in_place = true;
    shared = reserve(sizeof shared->batch);
    u64 length = text_length(name, sizeof watcher.sun_path - 1);
    copy(watcher.sun_path + 1, name, length);
    watcher_size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (ask_for_plans()) follow_loader(on_loader_change);
}
