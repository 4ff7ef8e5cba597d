/* A process to observe. It carries out its arguments in order, says "ready", and waits for the end
 * of its standard input. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096

static void need(int ok, const char *what) {
    if (!ok) {
        perror(what);
        exit(1);
    }
}

static void *rest(void *unused) {
    char byte;
    need(write(1, "ready\n", 6) == 6, "write");
    while (read(0, &byte, 1) > 0) {}
    _exit(0);
    return unused;
}

static char *map(void *address, size_t length, int protection, int flags, int fd) {
    char *pages = mmap(address, length, protection, flags, fd, 0);
    need(pages != MAP_FAILED, "mmap");
    return pages;
}

static char *map_path(const char *path, void *address, int protection) {
    int fd = open(path, O_RDONLY);
    need(fd >= 0, path);
    /* Two pages more than a small file has: those past its end cannot be read. */
    char *pages = map(address, lseek(fd, 0, SEEK_END) + 2 * PAGE, protection, MAP_PRIVATE, fd);
    close(fd);
    return pages;
}

static void patch(char *pages, const char *bytes, size_t length, int protection) {
    need(mprotect(pages, PAGE, PROT_READ | PROT_WRITE) == 0, "mprotect");
    memcpy(pages + 4, bytes, length);
    need(mprotect(pages, PAGE, protection) == 0, "mprotect");
}

int main(int argc, char **argv) {
    const int code = PROT_READ | PROT_EXEC;
    char *last = NULL;
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (!strcmp(step, "code")) last = map_path(argv[++i], NULL, code);
        else if (!strcmp(step, "low")) last = map_path(argv[++i], (void *)0x400000, code);
        else if (!strcmp(step, "data")) last = map_path(argv[++i], NULL, PROT_READ);
        else if (!strcmp(step, "dlopen")) need(dlopen(argv[++i], RTLD_NOW) != NULL, "dlopen");
        else if (!strcmp(step, "patch")) patch(last, "!", 1, code);
        else if (!strcmp(step, "rewrite")) patch(last, "!", 1, code | PROT_WRITE);
#ifdef __aarch64__
        else if (!strcmp(step, "trap")) patch(last, "\0\0\x20\xd4", 4, code);
#else
        else if (!strcmp(step, "trap")) patch(last, "\xcc", 1, code);
#endif
        else if (!strcmp(step, "anonymous"))
            map(NULL, 16 * PAGE, code, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        else if (!strcmp(step, "shared"))
            map(NULL, 16 * PAGE, code, MAP_SHARED | MAP_ANONYMOUS, -1);
        else if (!strcmp(step, "zero"))
            map(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("/dev/zero", O_RDONLY));
        else if (!strcmp(step, "sysv")) {
            int id = shmget(IPC_PRIVATE, PAGE, 0600);
            need(shmat(id, NULL, 0) != (void *)-1 && shmctl(id, IPC_RMID, NULL) == 0, "shm");
        } else if (!strcmp(step, "memfd")) {
            int fd = memfd_create(argv[++i], 0);
            need(write(fd, argv[i + 1], strlen(argv[i + 1])) > 0, "memfd");
            map(NULL, PAGE, code, MAP_PRIVATE, fd);
            i++;
        } else if (!strcmp(step, "name")) prctl(PR_SET_NAME, argv[++i]);
        else if (!strcmp(step, "ignore")) i++;
        else if (!strcmp(step, "private")) prctl(PR_SET_DUMPABLE, 0);
        else if (!strcmp(step, "chroot")) need(chroot(argv[++i]) == 0 && chdir("/") == 0, "chroot");
        else if (!strcmp(step, "thread")) {
            pthread_t thread;
            need(pthread_create(&thread, NULL, rest, NULL) == 0, "thread");
            syscall(SYS_exit, 0);
        } else need(0, step);
    }
    rest(NULL);
}
