// Serve the input from memory and swallow the output, until the target asks for more than that.
// Then the files are made real, in the state that it believes them to be in.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "runtime.h"

enum { FILES = CONTROL_FD - SAVED_FD, BYTES_PER_WORK = 32, REAL_FILES_WORK = 8000, MAX_DEPTH = 64 };
enum kind { CLOSED, INHERITED, INPUT, STREAM, OUTPUT };

static u8 kinds[FILES], first_kinds[FILES] = {INHERITED, STREAM, STREAM};
static i64 positions[FILES], first_positions[FILES];
static u32 first_flags[FILES];
static const u8 *input;
static i64 input_size, output_size;
static bool real;

void save_descriptors(void) {
    for (int fd = 0; fd < FILES; fd++) {
        if (SYS(dup3, fd, SAVED_FD + fd, O_CLOEXEC) < 0) continue;
        if (!first_kinds[fd]) first_kinds[fd] = INHERITED;
        first_positions[fd] = SYS(lseek, fd, 0, SEEK_CUR);
        first_flags[fd] = SYS(fcntl, fd, F_GETFD) ? O_CLOEXEC : 0;
    }
}

void restore_descriptors(void) {
    if (!real) return;
    SYS(close_range, 0, SAVED_FD - 1);
    SYS(close_range, LIBRARY_FD, ~0u);
    for (int fd = 0; fd < FILES; fd++) {
        if (!first_kinds[fd]) continue;
        SYS(dup3, SAVED_FD + fd, fd, first_flags[fd]);
    }
    restore_positions();
    real = false;
}

// Every child shares them with the process that it was forked from.
void restore_positions(void) {
    for (int fd = 3; fd < FILES; fd++)
        if (first_kinds[fd]) SYS(lseek, fd, first_positions[fd], SEEK_SET);
}

void offer_input(const u8 *data, u64 size) {
    input = data, input_size = size, output_size = -1;
    __builtin_memcpy(kinds, first_kinds, sizeof kinds);
    if (settings.reads_stdin && !harness) kinds[0] = INPUT;
    positions[0] = positions[1] = positions[2] = 0;
}

static void empty_folder(int parent, const char *name, int depth) {
    int folder = SYS(openat, parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    char entries[512];
    for (long size; depth < MAX_DEPTH && (size = SYS(getdents64, folder, entries, sizeof entries)) > 0;)
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            const char *entry = ((struct dirent64 *)at)->d_name;
            if (same_text(entry, ".") || same_text(entry, "..") || SYS(unlinkat, folder, entry, 0) != -EISDIR) continue;
            empty_folder(folder, entry, depth + 1);
            SYS(unlinkat, folder, entry, AT_REMOVEDIR);
        }
    SYS(close, folder);
}

static int create(const char *path) { return SYS(openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0600); }

void make_files_real(void) {
    if (real) return;
    real = true;
    shared->batch.system_work += REAL_FILES_WORK;
    empty_folder(AT_FDCWD, settings.scratch, 0);
    int file = create(settings.input);
    if (SYS(write, file, input, input_size) != input_size) give_up("winze's runtime cannot write the input file\n");
    SYS(close, file);
    if (output_size >= 0) SYS(ftruncate, file = create(settings.output), output_size), SYS(close, file);
    for (int fd = 0; fd < FILES; fd++) {
        if (kinds[fd] == CLOSED && first_kinds[fd]) SYS(close, fd);
        if (kinds[fd] == STREAM) SYS(ftruncate, fd, positions[fd]);
        if (kinds[fd] == INPUT || kinds[fd] == OUTPUT) {
            file = kinds[fd] == INPUT ? SYS(openat, AT_FDCWD, settings.input, O_RDONLY) : create(settings.output);
            if (file != fd) SYS(dup3, file, fd), SYS(close, file);
        }
        if (kinds[fd] >= INPUT) SYS(lseek, fd, positions[fd], SEEK_SET);
    }
}

static long read_input(void *to, u64 size, i64 position) {
    size = position < input_size ? MIN(size, (u64)(input_size - position)) : 0;
    if (size) copy(to, input + position, size);
    shared->batch.system_work += size / BYTES_PER_WORK;
    return size;
}

static long describe(struct stat *out, i64 size) {
    *out = (struct stat){.st_dev = 1, .st_ino = (u64)size + 2, .st_nlink = 1, .st_mode = S_IFREG | 0600, .st_size = size,
                         .st_blksize = PAGE, .st_blocks = whole_pages(size) / 512, .st_mtime = settings.time};
    return 0;
}

static bool is(long path, const char *name) { return path && same_text((char *)path, name); }

#define ANSWER(result) return call->number = (result), true

static bool serve_open(struct system_call *call, long path, long flags) {
    int fd = 0;
    while (fd < FILES && kinds[fd]) fd++;
    flags &= ~(O_CLOEXEC | O_LARGEFILE | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < FILES && flags == O_RDONLY && is(path, settings.input)) kinds[fd] = INPUT;
    else if (fd < FILES && flags == (O_WRONLY | O_CREAT | O_TRUNC) && is(path, settings.output)) kinds[fd] = OUTPUT, output_size = 0;
    else return false;
    positions[fd] = 0;
    ANSWER(fd);
}

static bool serve_descriptor(struct system_call *call, u32 fd) {
    long *a = call->arguments, total = 0;
    if (fd >= FILES || kinds[fd] < INPUT) return false;
    bool is_input = kinds[fd] == INPUT;
    i64 *position = &positions[fd];
    switch (call->number) {
    case SYS_read:
        if (!is_input) return false;
        *position += total = read_input((void *)a[1], a[2], *position);
        ANSWER(total);
    case SYS_pread64:
        if (!is_input || a[3] < 0) return false;
        ANSWER(read_input((void *)a[1], a[2], a[3]));
    case SYS_write: case SYS_writev:
        if (is_input) return false;
        if (call->number == SYS_write) total = a[2];
        else for (long i = 0; i < a[2]; i++) total += ((struct iovec *)a[1])[i].iov_len;
        *position += total;
        if (kinds[fd] == OUTPUT) output_size = *position;
        ANSWER(total);
    case SYS_lseek:
        total = a[1] + (a[2] == SEEK_CUR ? *position : a[2] == SEEK_END ? input_size : 0);
        if ((u32)a[2] > SEEK_END || (!is_input && total != *position)) return false;
        ANSWER(total < 0 ? -EINVAL : (*position = total));
    case SYS_fstat: case SYS_newfstatat:
        if (call->number == SYS_newfstatat && !is(a[1], "")) return false;
        ANSWER(describe((void *)a[call->number == SYS_fstat ? 1 : 2], is_input ? input_size : *position));
    case SYS_ioctl:
        if ((u32)a[1] != TCGETS) return false;
        ANSWER(-ENOTTY);
    case SYS_fcntl:
        if (a[1] != F_GETFL) return false;
        ANSWER(is_input ? O_RDONLY : kinds[fd] == STREAM ? O_RDWR : O_WRONLY);
    case SYS_fadvise64:
        ANSWER(0);
    case SYS_close:
        kinds[fd] = CLOSED;
        ANSWER(0);
    }
    return false;
}

static bool serve_from_memory(struct system_call *call) {
    long *a = call->arguments;
    if (call->number == SYS_openat) return serve_open(call, a[1], a[2]);
    if (call->number == SYS_newfstatat && is(a[1], settings.input)) ANSWER(describe((void *)a[2], input_size));
    if (call->number == SYS_access && is(a[0], settings.input) && !(a[1] & X_OK)) ANSWER(0);
    return serve_descriptor(call, a[0]);
}

bool serve_file_call(struct system_call *call) {
    if (harness) {
        if (call->number == SYS_write && (u32)call->arguments[0] - 1 < 2) ANSWER(call->arguments[2]);
        real = true;
    }
    if (!real && serve_from_memory(call)) return true;
    make_files_real();
    return false;
}
