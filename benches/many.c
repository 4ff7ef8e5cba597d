// A job that does one thing many times: `many code N`, `many threads N` or `many libraries N FOLDER`.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *rest(void *unused) {
    for (;;) pause();
    return unused;
}

// As a just-in-time compiler does. The page that stays writable keeps the regions from merging.
static int generate_code(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages != MAP_FAILED && mprotect(pages, page, PROT_READ | PROT_EXEC) == 0;
}

static int start_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 16);
    return pthread_create(&thread, &attributes, rest, NULL) == 0;
}

static int open_library(const char *folder, int number) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.so", folder, number);
    return dlopen(path, RTLD_NOW) != NULL;
}

int main(int count, char **words) {
    if (count < 3) return 2;
    for (int number = 0; number < atoi(words[2]); number++) {
        int is_done = !strcmp(words[1], "code")      ? generate_code()
                      : !strcmp(words[1], "threads") ? start_thread()
                                                     : count > 3 && open_library(words[3], number);
        if (!is_done) return 1;
    }
    return 0;
}
