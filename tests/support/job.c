/* A command to launch. It carries out its arguments in order and exits. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define CODE (PROT_READ | PROT_EXEC)

static char *last;
static volatile sig_atomic_t ticks;

static void need(int ok, const char *what) {
    if (!ok) {
        perror(what);
        exit(1);
    }
}

static void map(int fd, int protection, int flags) {
    last = mmap(NULL, PAGE, protection, flags, fd, 0);
    need(last != MAP_FAILED, "mmap");
    close(fd);
}

static void *blink(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    need(library && dlclose(library) == 0, path);
    return NULL;
}

static void tick(int signal) { ticks += !!signal; }

static void timer(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler};
    struct itimerval each_millisecond = {{0, 1000}, {0, 1000}};
    need(sigaction(SIGALRM, &action, NULL) == 0 &&
             setitimer(ITIMER_REAL, &each_millisecond, NULL) == 0,
         "timer");
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (!strcmp(step, "code")) map(open(argv[++i], O_RDONLY), CODE, MAP_PRIVATE);
        else if (!strcmp(step, "data")) map(open(argv[++i], O_RDONLY), PROT_READ, MAP_PRIVATE);
        else if (!strcmp(step, "shared")) {
            map(open(argv[++i], O_RDWR), PROT_READ | PROT_WRITE, MAP_SHARED);
            last[0] = last[0];
        } else if (!strcmp(step, "anonymous")) map(-1, CODE, MAP_PRIVATE | MAP_ANONYMOUS);
        else if (!strcmp(step, "memfd")) {
            int fd = memfd_create("jit", 0);
            need(write(fd, "made up", 7) == 7, "memfd");
            map(fd, CODE, MAP_PRIVATE);
        } else if (!strcmp(step, "unmap")) need(munmap(last, PAGE) == 0, step);
        else if (!strcmp(step, "execute")) need(mprotect(last, PAGE, CODE) == 0, step);
        else if (!strcmp(step, "patch")) {
            need(mprotect(last, PAGE, PROT_READ | PROT_WRITE) == 0, step);
            last[4] ^= 1;
            need(mprotect(last, PAGE, CODE) == 0, step);
        } else if (!strcmp(step, "scribble")) {
            need(mprotect(last, PAGE, CODE | PROT_WRITE) == 0, step);
            last[4] ^= 1;
        } else if (!strcmp(step, "protect")) need(mprotect(last, PAGE, PROT_READ) == 0, step);
        else if (!strcmp(step, "cover"))
            need(mmap(last, PAGE, 0, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == last, step);
        else if (!strcmp(step, "sysv")) {
            int id = shmget(IPC_PRIVATE, PAGE, 0700);
            need(shmdt(shmat(id, NULL, SHM_EXEC)) == 0 && shmctl(id, IPC_RMID, NULL) == 0, step);
        } else if (!strcmp(step, "lease")) {
            int fd = open(argv[++i], O_RDONLY);
            need(fcntl(fd, F_SETLEASE, F_WRLCK) == 0, step);
            map(fd, PROT_READ, MAP_PRIVATE);
        } else if (!strcmp(step, "punctual")) {
            /* An ignored SIGCHLD late in a wait must neither end it nor start it again. */
            struct epoll_event event;
            struct timeval before, after;
            if (!fork()) _exit(usleep(1800000));
            gettimeofday(&before, NULL);
            need(epoll_wait(epoll_create1(0), &event, 1, 2000) == 0, step);
            gettimeofday(&after, NULL);
            long waited =
                (after.tv_sec - before.tv_sec) * 1000 + (after.tv_usec - before.tv_usec) / 1000;
            need(waited >= 1990 && waited < 3800, step);
        } else if (!strcmp(step, "pour")) {
            static unsigned char bytes[1 << 20];
            int ends[2], status;
            need(pipe(ends) == 0, "pipe");
            if (!fork()) {
                long count, total = 0;
                for (close(ends[1]); usleep(500), (count = read(ends[0], bytes, 8192)) > 0;
                     total += count)
                    need(bytes[0] == total % 251, "order");
                _exit(total != sizeof bytes);
            }
            for (unsigned n = 0; n < sizeof bytes; n++) bytes[n] = n % 251;
            timer(SIG_IGN);
            need(write(ends[1], bytes, sizeof bytes) == sizeof bytes, step);
            need(close(ends[1]) == 0 && wait(&status) > 0 && status == 0, step);
        } else if (!strcmp(step, "count")) {
            signal(SIGINT, tick);
            need(write(1, "ready\n", 6) == 6, step);
            while (!ticks) usleep(1000);
            for (int n = 0; n < 30; n++) usleep(10000);
            printf("interrupted %d time\n", ticks);
        } else if (!strcmp(step, "swap")) {
            /* Changes a file between two mappings, through a page that is already dirty. */
            const char *path = argv[++i];
            map(open(path, O_RDWR), PROT_READ | PROT_WRITE, MAP_SHARED);
            volatile char *writable = last;
            writable[5] = writable[5];
            usleep(50000);
            for (int round = 0; round < 2; round++) {
                map(open(path, O_RDONLY), CODE, MAP_PRIVATE);
                munmap(last, PAGE);
                writable[5] ^= 1;
            }
        } else if (!strcmp(step, "write")) {
            int fd = open(argv[++i], O_WRONLY);
            i++;
            need(write(fd, argv[i], strlen(argv[i])) > 0 && close(fd) == 0, step);
        } else if (!strcmp(step, "stale")) {
            int before = open(argv[++i], O_RDONLY), fd = open(argv[i], O_WRONLY);
            i++;
            need(write(fd, argv[i], strlen(argv[i])) > 0, step);
            map(before, CODE, MAP_PRIVATE);
        } else if (!strcmp(step, "remove")) need(unlink(argv[++i]) == 0, step);
        else if (!strcmp(step, "rename")) need(rename(argv[i + 1], argv[i + 2]) == 0, step), i += 2;
        else if (!strcmp(step, "blink")) blink(argv[++i]);
        else if (!strcmp(step, "thread")) {
            pthread_t thread;
            need(pthread_create(&thread, NULL, blink, argv[++i]) == 0 &&
                     pthread_join(thread, NULL) == 0,
                 step);
        } else if (!strcmp(step, "daemon")) {
            /* The rest is done by an orphan in a session of its own; the command waits for its end.
             */
            int ends[2];
            char byte;
            need(pipe(ends) == 0, "pipe");
            if (fork()) _exit(close(ends[1]) || read(ends[0], &byte, 1));
            if (setsid() < 0 || fork()) _exit(0);
            usleep(20000);
        } else if (!strcmp(step, "storm")) {
            const char *library = argv[++i];
            for (timer(tick); ticks < 300;) {
                blink((void *)library);
                map(open(library, O_RDONLY), CODE, MAP_PRIVATE);
                need(munmap(last, PAGE) == 0, "munmap");
            }
        } else if (!strcmp(step, "epoll")) {
            struct epoll_event event;
            timer(SIG_IGN);
            need(epoll_wait(epoll_create1(0), &event, 1, 100) == 0, "epoll_wait");
        } else if (!strcmp(step, "traceme")) {
            int status;
            if (!fork()) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0);
            need(wait(&status) > 0 && status == 0, step);
        } else if (!strcmp(step, "personality")) personality(READ_IMPLIES_EXEC);
        else if (!strcmp(step, "private")) prctl(PR_SET_DUMPABLE, 0);
        else if (!strcmp(step, "abort")) raise(SIGTERM);
        else if (!strcmp(step, "sleep")) usleep(1000 * atoi(argv[++i]));
        else if (!strcmp(step, "exec")) need(execv(argv[i + 1], argv + i + 1) == 0, step);
        else if (!strcmp(step, "exit")) exit(atoi(argv[++i]));
        else need(0, step);
    }
}
