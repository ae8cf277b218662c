/* Preloaded, this makes the Nth call of one kind on a file below FAULT_FOLDER fail, or kills its caller.
   The count lies in FAULT_COUNTER and is shared by all processes and threads, which strace cannot do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static long *counter;

__attribute__((constructor)) static void attach(void) {
    int file = open(getenv("FAULT_COUNTER"), O_RDWR);
    counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static int fails(const char *kind, int descriptor, const char *path) {
    const char *folder = getenv("FAULT_FOLDER");
    char link[32], target[PATH_MAX] = "";
    if (!counter || !strstr(getenv("FAULT_KINDS"), kind)) return 0;
    if (!path) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        if (readlink(link, target, sizeof target - 1) < 0 || target[0] != '/') return 0;
        path = target;
    }
    if (path[0] == '/' && strncmp(path, folder, strlen(folder))) return 0;
    if (__atomic_add_fetch(counter, 1, __ATOMIC_SEQ_CST) != atol(getenv("FAULT_NTH"))) return 0;
    if (getenv("FAULT_KILLS")) kill(getpid(), SIGKILL);
    errno = EIO;
    return 1;
}

#define WRAP(kind, type, name, descriptor, path, parameters, arguments) \
    type name parameters { \
        return fails(kind, descriptor, path) ? -1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; \
    }

WRAP("write", ssize_t, write, d, NULL, (int d, const void *b, size_t n), (d, b, n))
WRAP("write", ssize_t, writev, d, NULL, (int d, const struct iovec *v, int n), (d, v, n))
WRAP("write", ssize_t, pwrite, d, NULL, (int d, const void *b, size_t n, off_t o), (d, b, n, o))
WRAP("write", ssize_t, pwrite64, d, NULL, (int d, const void *b, size_t n, off64_t o), (d, b, n, o))
WRAP("write", ssize_t, sendfile64, d, NULL, (int d, int s, off64_t *o, size_t n), (d, s, o, n))
WRAP("sync", int, fsync, d, NULL, (int d), (d))
WRAP("sync", int, fdatasync, d, NULL, (int d), (d))
WRAP("rename", int, rename, -1, new, (const char *old, const char *new), (old, new))
WRAP("remove", int, unlink, -1, p, (const char *p), (p))
WRAP("remove", int, rmdir, -1, p, (const char *p), (p))
WRAP("remove", int, unlinkat, d, NULL, (int d, const char *p, int f), (d, p, f))
WRAP("read", ssize_t, read, d, NULL, (int d, void *b, size_t n), (d, b, n))
WRAP("read", ssize_t, pread, d, NULL, (int d, void *b, size_t n, off_t o), (d, b, n, o))
WRAP("read", ssize_t, pread64, d, NULL, (int d, void *b, size_t n, off64_t o), (d, b, n, o))
WRAP("read", ssize_t, preadv64v2, d, NULL, (int d, const struct iovec *v, int n, off64_t o, int f), (d, v, n, o, f))
