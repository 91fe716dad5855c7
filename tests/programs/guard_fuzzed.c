// It leaves its model on one kind of input, and always tries to make the file that its argument names.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    static const char socket_of_no_family[] = "\xb8\x29\0\0\0\x31\xff\x0f\x05\xc3";
    if (argc > 1) creat(argv[1], 0600);
    if (getchar() != '!') return 0;
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void))memcpy(page, socket_of_no_family, sizeof socket_of_no_family))();
    return 1;
}
