/* A stand-in for an interpreter, with a step for each way of opening a file. It carries out its
 * arguments in order. "The file" is the descriptor that the last opening step gave. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) (!strcmp(step, name))

static char **steps;
static int file = -1, expected_error;

/* Ends the program unless the call succeeded, or failed as the step before it announced. */
static int need(long result) {
    if ((result < 0 ? errno : 0) != expected_error) {
        fprintf(stderr, "%s: %s\n", steps[-1], result < 0 ? strerror(errno) : "it succeeded");
        _exit(1);
    }
    expected_error = 0;
    return result;
}

static void open_next(int flags) { file = need(open(*steps++, flags, 0755)); }

static void open_by_openat2(int folder, unsigned resolve) {
    struct open_how how = {.flags = O_RDONLY, .resolve = resolve};
    file = need(syscall(SYS_openat2, folder, *steps++, &how, sizeof how));
}

static char *name_of_file(void) {
    static char name[32];
    sprintf(name, "/proc/self/fd/%d", file);
    return name;
}

static void open_by_handle(void) {
    struct file_handle *handle = calloc(1, sizeof *handle);
    /* The watcher cannot know that this fails. */
    open_by_handle_at(AT_FDCWD, handle, O_RDONLY);
}

#ifdef __x86_64__
static void open_as_i386(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT;
    char *name = strcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE, flags, -1, 0), *steps++);
    __asm__ volatile("int $0x80" : "=a"(file) : "a"(5), "b"(name), "c"(O_RDONLY) : "memory");
    errno = -file;
    need(file);
}
#endif

int main(int count, char **arguments) {
    char text[4096] = {0};
    for (steps = arguments + 1; *steps;) {
        char *step = *steps++;
        if (IS("-I") || IS("-c")) continue;
        else if (IS("missing")) expected_error = ENOENT;
        else if (IS("denied")) expected_error = EACCES;
        else if (IS("read-only")) expected_error = EROFS;
        else if (IS("unknown")) expected_error = ENOSYS;
        else if (IS("open")) open_next(O_RDONLY);
        else if (IS("read")) open_next(O_RDONLY), close(file);
        else if (IS("update")) open_next(O_RDWR);
        else if (IS("append")) open_next(O_WRONLY | O_APPEND | O_CREAT);
        else if (IS("empty")) open_next(O_WRONLY | O_TRUNC | O_CREAT);
        else if (IS("exclusive")) open_next(O_RDWR | O_EXCL | O_CREAT);
        else if (IS("unnamed")) open_next(O_WRONLY | O_TMPFILE);
        else if (IS("path")) open_next(O_PATH);
        else if (IS("creat")) file = need(creat(*steps++, 0755));
        else if (IS("openat")) file = need(openat(file, *steps++, O_RDONLY));
        else if (IS("openat2")) open_by_openat2(AT_FDCWD, 0);
        else if (IS("confined")) open_by_openat2(file, RESOLVE_IN_ROOT);
        else if (IS("reopen")) file = need(open(name_of_file(), O_RDONLY));
        else if (IS("by-handle")) open_by_handle();
#ifdef __x86_64__
        else if (IS("old-open")) file = need(syscall(SYS_open, *steps++, O_RDONLY));
        else if (IS("i386-open")) open_as_i386();
#else
        else if (IS("old-open")) open_next(O_RDONLY);
#endif
        else if (IS("put")) steps++, need(pwrite(file, steps[-1], strlen(steps[-1]), 0));
        else if (IS("close")) need(close(file));
        else if (IS("map")) need((long)mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0));
        else if (IS("pause")) usleep(30000);
        else if (IS("name"))
            need(linkat(AT_FDCWD, name_of_file(), AT_FDCWD, *steps++, AT_SYMLINK_FOLLOW));
        else if (IS("rename")) steps += 2, need(rename(steps[-2], steps[-1]));
        else if (IS("link")) steps += 2, need(link(steps[-2], steps[-1]));
        else if (IS("remove")) need(unlink(*steps++));
        else if (IS("touch")) need(utimensat(AT_FDCWD, *steps++, NULL, 0));
        else if (IS("mkdir")) need(mkdir(*steps++, 0755));
        else if (IS("readlink")) need(readlink(*steps++, text, sizeof text));
        else if (IS("ring")) need(syscall(SYS_io_uring_setup, 2, text));
        else if (IS("exec")) steps++, need(execv(steps[-1], steps - 1));
        else return fprintf(stderr, "no such step: %s\n", step), 2;
    }
    return 0;
}
