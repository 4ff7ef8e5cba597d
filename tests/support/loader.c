/* A loader for x86-64 that writes its own file, "loader", before it makes any watched call. */
static long call(long number, long first, const void *second, long third) {
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

void _start(void) {
    enum { WRITE = 1, OPEN = 2, EXIT_GROUP = 231, WRITE_ONLY = 1 };
    long file = call(OPEN, (long)"loader", (void *)WRITE_ONLY, 0);
    call(EXIT_GROUP, call(WRITE, file, "\177", 1) != 1, 0, 0);
}
