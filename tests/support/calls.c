/* A command to launch, with a step for each system call that creates a task or changes a mapping.
 * It carries out its arguments in order. "The page" is the one that the last mapping step gave. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())
#define CODE (PROT_READ | PROT_EXEC)
#define DATA (PROT_READ | PROT_WRITE)
#define RING_WAITID 50
#define IS(name) (!strcmp(step, name))

static char *page, *other, **steps;
static char stack[1 << 16] __attribute__((aligned(16)));

static void need(int ok, const char *what) {
    if (!ok) {
        perror(what);
        _exit(1);
    }
}

static char *map(void *address, int protection, int flags, int fd) {
    char *mapped = mmap(address, PAGE, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    need(mapped != MAP_FAILED, "mmap");
    close(fd);
    return mapped;
}

static int next_file(int flags) {
    int fd = open(*steps++, flags);
    need(fd >= 0, steps[-1]);
    return fd;
}

static void protect(int protection) { need(mprotect(page, PAGE, protection) == 0, "mprotect"); }

static void move(size_t old_size, size_t new_size, int flags, char *target) {
    page = mremap(page, old_size, new_size, MREMAP_MAYMOVE | flags, target);
    need(page != MAP_FAILED, "mremap");
}

/* Flips a bit of the page's fifth byte, whatever its protection. */
static void patch(void) {
    char byte;
    int fd = open("/proc/thread-self/mem", O_RDWR);
    need(pread64(fd, &byte, 1, (uintptr_t)page + 4) == 1, "read mem");
    byte ^= 1;
    need(pwrite64(fd, &byte, 1, (uintptr_t)page + 4) == 1 && close(fd) == 0, "write mem");
}

static long filter(int number, unsigned action, unsigned flags) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, rules};
    need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "no_new_privs");
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

/* Submits one request, and waits for its end. With a decoy, /proc shows a harmless one instead. */
static void ring(int opcode, unsigned flags, int decoy) {
    struct io_uring_params about = {.flags = flags};
    int fd = syscall(SYS_io_uring_setup, 2, &about);
    need(fd >= 0, "io_uring_setup");
    char *queue = mmap(NULL, about.sq_off.array + 8, DATA, MAP_SHARED, fd, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, sizeof *request, DATA, MAP_SHARED, fd, IORING_OFF_SQES);
    *request = (struct io_uring_sqe){.opcode = opcode, .addr = (uintptr_t)page, .len = PAGE};
    if (opcode == IORING_OP_MADVISE) request->fadvise_advice = MADV_DONTNEED;
    if (opcode == RING_WAITID)
        *request = (struct io_uring_sqe){.opcode = opcode, .len = P_ALL, .file_index = WEXITED};
    ((unsigned *)(queue + about.sq_off.array))[1] = 1;
    *(unsigned *)(queue + about.sq_off.head) = decoy;
    __atomic_store_n((unsigned *)(queue + about.sq_off.tail), 1 + decoy, __ATOMIC_RELEASE);
    unsigned wait = IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP;
    need(syscall(SYS_io_uring_enter, fd, !flags, 1, wait, NULL, 0) >= 0, "io_uring_enter");
}

static void fill_by_userfaultfd(void) {
    int fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register area = {{(uintptr_t)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING};
    struct uffdio_copy copy = {(uintptr_t)page,
                               (uintptr_t)memset(map(NULL, DATA, MAP_PRIVATE, -1), 1, PAGE), PAGE};
    need(!ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &area) &&
             !ioctl(fd, UFFDIO_COPY, &copy),
         "uffd");
}

static void poke_a_child(void) {
    int child = fork(), status;
    if (!child) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP));
    need(waitpid(child, &status, 0) == child && WIFSTOPPED(status), "stop");
    need(!ptrace(PTRACE_POKETEXT, child, page, 0) && !ptrace(PTRACE_CONT, child, 0, 0), "poke");
    need(waitpid(child, &status, 0) == child, "wait");
}

static int run(void *first);
static void *run_in_thread(void *first) { return run(first), NULL; }

/* A new task carries out the steps up to "end". Its parent waits for it, and goes on from there. */
static void after(long child) {
    need(child > 0, "new task");
    while (waitpid(child, NULL, __WALL) < 0 && errno == EINTR) {}
    /* No wait shows the end of a sibling. */
    struct pollfd ended = {syscall(SYS_pidfd_open, child, 0), POLLIN, 0};
    if (ended.fd >= 0) poll(&ended, 1, -1);
}

static int gate[2], answer[2];
static long held_child;

static void tell(int *pipe) { need(write(pipe[1], "", 1) == 1, "tell"); }
static void hear(int *pipe) { need(read(pipe[0], &(char){0}, 1) == 1, "hear"); }

/* Waits for a child's end without a watched call, and without collecting it. */
static void outlast(long child) {
    poll(&(struct pollfd){syscall(SYS_pidfd_open, child, 0), POLLIN, 0}, 1, -1);
}

static void make_a_watched_call(void) { munmap(map(NULL, PROT_NONE, MAP_PRIVATE, -1), PAGE); }

static int map_when_told(void *file) {
    make_a_watched_call(), tell(answer), hear(gate);
    page = map(NULL, CODE, MAP_PRIVATE, open(file, O_RDONLY));
    return 0;
}

/* A child that shares the memory makes a watched call before its parent does, and maps code later.
 */
static void early_sharer(char *file) {
    need(!pipe(gate) && !pipe(answer), "pipe");
    long child = clone(map_when_told, stack + sizeof stack, CLONE_VM | SIGCHLD, file);
    hear(answer), make_a_watched_call(), tell(gate), outlast(child);
}

/* Maps the file's last page, which reaches beyond its end. */
static void map_tail(int protection, int flags, int fd) {
    page = mmap(NULL, PAGE, protection, flags, fd, lseek(fd, 0, SEEK_END) / PAGE * PAGE);
    need(page != MAP_FAILED, "mmap");
}

static char **skip_to_end(void) {
    char **first = steps;
    while (strcmp(*steps++, "end")) {}
    return first;
}

static void start(const char *step) {
    char **first = skip_to_end(), **rest = steps;
    uint64_t arguments[8] = {IS("clone3-untraced") ? CLONE_UNTRACED : 0, 0, 0, 0, SIGCHLD};
    int flags = IS("untraced")  ? CLONE_UNTRACED
                : IS("sibling") ? CLONE_PARENT
                : IS("sharer")  ? CLONE_VM
                                : CLONE_VM | CLONE_VFORK;
    pthread_t thread;
    if (IS("thread")) {
        need(!pthread_create(&thread, NULL, run_in_thread, first) && !pthread_join(thread, NULL),
             step);
    } else if (IS("held")) {
        /* This child begins at "release", and its parent does not wait for it. */
        need(!pipe(gate), "pipe");
        if (!(held_child = fork())) hear(gate), _exit(run(first));
    } else if (IS("fork") || IS("clone3") || IS("clone3-untraced")) {
        long child = IS("fork") ? fork() : syscall(SYS_clone3, arguments, sizeof arguments);
        if (!child) _exit(run(first));
        after(child);
    } else after(clone(run, stack + sizeof stack, flags | SIGCHLD, first));
    steps = rest;
}

static int run(void *first) {
    steps = first;
    for (const char *step; (step = *steps++) && !IS("end");) {
        /* Tasks. */
        if (IS("fork") || IS("clone3") || IS("vfork") || IS("sharer") || IS("thread") ||
            IS("sibling") || IS("untraced") || IS("clone3-untraced") || IS("held"))
            start(step);
        else if (IS("release")) tell(gate), outlast(held_child);
        else if (IS("early-sharer")) early_sharer(*steps++);
        else if (IS("brood")) {
            /* Many of these children end before the tracer hears from their parent that they exist.
             */
            for (int n = 0; n < 400; n++)
                if (!fork()) _exit(0);
            while (wait(NULL) > 0) {}
        } else if (IS("ignore-children")) signal(SIGCHLD, SIG_IGN);
        else if (IS("exec")) need(execv(steps[0], steps) == 0, step);
        else if (IS("execveat"))
            need(syscall(SYS_execveat, AT_FDCWD, steps[0], steps, environ, 0) == 0, step);
        else if (IS("failed-exec")) need(execl("/absent", "absent", NULL) < 0, step);
        else if (IS("exit-thread")) syscall(SYS_exit, 0);
        else if (IS("kill")) kill(syscall(SYS_getpid), SIGKILL);
        /* Mappings. */
        else if (IS("code")) page = map(NULL, CODE, MAP_PRIVATE, next_file(O_RDONLY));
        else if (IS("data")) page = map(NULL, PROT_READ, MAP_PRIVATE, next_file(O_RDONLY));
        else if (IS("shared-code")) page = map(NULL, CODE, MAP_SHARED, next_file(O_RDONLY));
        else if (IS("reorderable-code")) page = map(NULL, CODE, MAP_SHARED, next_file(O_RDWR));
        else if (IS("reorderable-data")) page = map(NULL, PROT_READ, MAP_SHARED, next_file(O_RDWR));
        else if (IS("code-tail")) map_tail(CODE, MAP_PRIVATE, next_file(O_RDONLY));
        else if (IS("shared-tail")) map_tail(DATA, MAP_SHARED, next_file(O_RDWR));
        else if (IS("anonymous")) page = map(NULL, PROT_NONE, MAP_PRIVATE, -1);
        else if (IS("code-here")) map(page, CODE, MAP_PRIVATE | MAP_FIXED, next_file(O_RDONLY));
        else if (IS("data-here"))
            map(page, PROT_READ, MAP_PRIVATE | MAP_FIXED, next_file(O_RDONLY));
        else if (IS("cover")) map(page, PROT_NONE, MAP_PRIVATE | MAP_FIXED, -1);
        else if (IS("memfd")) {
            int fd = memfd_create("jit", 0);
            need(ftruncate(fd, PAGE) == 0, step);
            page = map(NULL, CODE, MAP_PRIVATE, fd);
        } else if (IS("swap")) {
            char *last = page;
            page = other, other = last;
        } else if (IS("unmap")) need(munmap(page, PAGE) == 0, step);
        else if (IS("failed-unmap")) need(munmap(page + 1, PAGE - 1) < 0, step);
        else if (IS("execute")) protect(CODE);
        else if (IS("read-only")) protect(PROT_READ);
        else if (IS("writable")) protect(DATA);
        else if (IS("writable-code")) protect(CODE | DATA);
        else if (IS("pkey-execute"))
            need(syscall(SYS_pkey_mprotect, page, PAGE, CODE, -1) == 0, step);
        else if (IS("pkey-read-only"))
            need(syscall(SYS_pkey_mprotect, page, PAGE, PROT_READ, -1) == 0, step);
        else if (IS("execute-stack"))
            page = (char *)((uintptr_t)&step / PAGE * PAGE), protect(CODE | DATA | PROT_GROWSDOWN);
        else if (IS("move")) move(PAGE, PAGE, MREMAP_FIXED, map(NULL, PROT_NONE, MAP_PRIVATE, -1));
        else if (IS("move-onto-other")) move(PAGE, PAGE, MREMAP_FIXED, other);
        else if (IS("move-and-keep")) move(PAGE, PAGE, MREMAP_DONTUNMAP, NULL);
        else if (IS("grow")) move(PAGE, 2 * PAGE, 0, NULL), page += PAGE;
        else if (IS("shrink")) page -= PAGE, move(2 * PAGE, PAGE, 0, NULL);
        else if (IS("double")) move(0, PAGE, 0, NULL);
        else if (IS("reorder")) need(remap_file_pages(page, PAGE, 0, 1, 0) == 0, step);
        else if (IS("discard")) need(madvise(page, PAGE, MADV_DONTNEED) == 0, step);
        /* An older kernel refuses these three, after the filter has stopped them. */
        else if (IS("discard-locked")) madvise(page, PAGE, 24);
        else if (IS("guard")) madvise(page, PAGE, 102), madvise(page, PAGE, 103);
        else if (IS("process-discard"))
            syscall(SYS_process_madvise, syscall(SYS_pidfd_open, getpid(), 0),
                    &(struct iovec){page, PAGE}, 1, MADV_DONTNEED, 0);
        else if (IS("attach-code") || IS("attach-here")) {
            int id = shmget(IPC_PRIVATE, PAGE, 0700);
            char *segment =
                IS("attach-code") ? shmat(id, NULL, SHM_EXEC) : shmat(id, page, SHM_REMAP);
            need(shmctl(id, IPC_RMID, NULL) == 0 && shmdt(segment) == 0, step);
        } else if (IS("heap")) page = (char *)(((uintptr_t)sbrk(4 * PAGE) / PAGE + 2) * PAGE);
        else if (IS("shrink-heap")) need(sbrk(-4 * PAGE) != (void *)-1, step);
        else if (IS("move-heap")) prctl(PR_SET_MM, PR_SET_MM_BRK, sbrk(0), 0, 0);
        else if (IS("ring-nothing")) ring(IORING_OP_NOP, 0, 0);
        else if (IS("ring-discard")) ring(IORING_OP_MADVISE, 0, 0);
        else if (IS("ring-decoy")) ring(IORING_OP_MADVISE, 0, 1);
        else if (IS("ring-wait")) ring(RING_WAITID, 0, 0);
        else if (IS("ring-polled")) ring(IORING_OP_MADVISE, IORING_SETUP_SQPOLL, 0);
        else if (IS("reading-executes")) personality(READ_IMPLIES_EXEC);
        else if (IS("ask-personality")) personality(0xffffffff);
        else if (IS("fixed-addresses")) personality(ADDR_NO_RANDOMIZE);
#ifdef SYS_uselib
        else if (IS("uselib")) syscall(SYS_uselib, "/absent");
#endif
#ifdef __x86_64__
        /* A kernel without x32 refuses the call, after the filter has stopped it. */
        else if (IS("x32-code"))
            syscall(0x40000000 | SYS_mmap, NULL, PAGE, CODE, MAP_PRIVATE, next_file(O_RDONLY), 0);
        else if (IS("x32-discard")) syscall(0x40000000 | SYS_madvise, page, PAGE, MADV_DONTNEED);
#endif
        /* Ways to change code. */
        else if (IS("patch")) patch();
        else if (IS("store")) page[4] ^= 1;
        else if (IS("need-nonzero")) need(page[4], step);
        else if (IS("dirty")) *(volatile char *)page = *page;
        else if (IS("poke")) poke_a_child();
        else if (IS("vm-write"))
            need(process_vm_writev(getpid(), &(struct iovec){"!", 1}, 1, &(struct iovec){page, 1},
                                   1, 0) == 1,
                 step);
        else if (IS("userfault")) fill_by_userfaultfd();
        else if (IS("vdso")) page = (char *)getauxval(AT_SYSINFO_EHDR);
        else if (IS("write-and-undo")) {
            int fd = next_file(O_WRONLY);
            char byte = page[4];
            need(pwrite(fd, "!", 1, 4) == 1 && pwrite(fd, &byte, 1, 4) == 1, step);
        } else if (IS("write-and-disguise")) {
            /* The modification time is put back, and a new link accounts for the change time. */
            struct stat before;
            int fd = next_file(O_WRONLY);
            need(!fstat(fd, &before) && pwrite(fd, page, 1, 0) == 1, step);
            need(!futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}), step);
            unlink("disguise"), need(!link(steps[-1], "disguise"), step);
        }
        /* Filters of the job's own, which "exec" passes on. */
        else if (IS("listen"))
            filter(SYS_getppid, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
        else if (IS("trace-seccomp"))
            need(!filter(SYS_seccomp, SECCOMP_RET_TRACE, 0), step),
                filter(SYS_getppid, SECCOMP_RET_ALLOW, 0);
        else if (IS("refuse-munmap")) need(!filter(SYS_munmap, SECCOMP_RET_ERRNO, 0), step);
        else if (IS("refuse-seccomp"))
            need(!filter(SYS_seccomp, SECCOMP_RET_ERRNO | EINVAL, 0), step);
        else if (IS("trap-seccomp")) need(!filter(SYS_seccomp, SECCOMP_RET_TRAP, 0), step);
        else if (IS("lack-openat2"))
            need(!filter(SYS_openat2, SECCOMP_RET_ERRNO | ENOSYS, 0), step);
        else if (IS("refuse-openat2"))
            need(!filter(SYS_openat2, SECCOMP_RET_ERRNO | EPERM, 0), step);
        /* The rest. */
        else if (IS("bind"))
            need(mount(steps[0], steps[1], NULL, MS_BIND, NULL) == 0, step), steps += 2;
        else if (IS("remove")) need(unlink(*steps++) == 0, step);
        else if (IS("umount")) need(umount(*steps++) == 0, step);
        else if (IS("sleep")) usleep(1000 * atoi(*steps++));
        else if (IS("rest")) need(write(1, "ready\n", 6) == 6 && read(0, stack, 1) >= 0, step);
        else need(0, step);
    }
    return 0;
}

int main(int argc, char **argv) { return argc > 0 && run(argv + 1); }
