"""What the results of the C library's functions stand for."""

ERRNO = "__errno_location"


def _names(text: str) -> frozenset[str]:
    """With the variants that large files, unlocked streams and fortified builds give them."""
    forms = ("{}", "{}64", "{}_unlocked", "__{}_chk", "__{}_2", "__{}64_2", "__isoc23_{}", "__interceptor_{}")
    return frozenset(form.format(name) for name in text.split() for form in forms)


ALLOCATIONS = _names(
    "malloc calloc realloc reallocarray aligned_alloc memalign posix_memalign valloc strdup strndup mmap "
    "mremap asprintf vasprintf _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t __rust_alloc __rust_realloc "
    "__rust_alloc_zeroed"
)
# These fail only when the system does.
SYSTEM_CALLS = _names(
    "open openat creat fopen fdopen freopen fmemopen open_memstream tmpfile mkstemp mkdtemp opendir close "
    "fclose fflush ferror fseek fseeko lseek stat fstat lstat fstatat statx __xstat __fxstat access write "
    "writev pwrite fwrite fputs fputc putc puts putchar printf fprintf vfprintf fsync ftruncate unlink "
    "rename mkdir chdir getcwd pipe pipe2 dup dup2 fcntl fork socket socketpair bind connect listen accept "
    "munmap mprotect pthread_create pthread_mutex_init pthread_mutex_lock pthread_key_create sigaction "
    "setvbuf clock_gettime gettimeofday getrandom getrlimit setrlimit dlopen dlsym fileno"
) | {ERRNO}
# These tell of the input's size, unless they fail.
SIZES = _names(
    "read pread readv recv fread fgets getline getdelim __getdelim feof ftell ftello strlen strnlen"
)
SETTINGS = _names(
    "getenv secure_getenv getopt getopt_long getopt_long_only __posix_getopt argp_parse isatty setlocale "
    "nl_langinfo getuid geteuid optarg optind optopt environ __environ"
)
# The number of strings that each takes. Their result is a setting if one of those is.
READS_TEXT = {
    **dict.fromkeys(
        _names("atoi atol atoll atof strtol strtoul strtoll strtoull strtod strlen strchr strrchr"), 1
    ),
    **dict.fromkeys(_names("strcmp strncmp strcasecmp strncasecmp strstr memcmp bcmp"), 2),
}


def is_known(name: str) -> bool:
    return (
        name in ALLOCATIONS or name in SYSTEM_CALLS or name in SIZES or name in SETTINGS or name in READS_TEXT
    )
