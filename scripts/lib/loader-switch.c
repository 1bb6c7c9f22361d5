// Restarts a program under the dynamic loader of an unpacked Debian tree.
//
// The tree's ROCm needs a newer C library than the machine's, and a C library works only with its
// own loader. Named in LD_AUDIT, this file runs before a program's libraries are even looked for,
// in every descendant too, however it was started. It links no C library, since it must load under
// either loader. The build defines LOADER, LIBRARIES and IDENTITY as paths.
//
// The program itself must run without LD_AUDIT. With it, thread-local variables are allocated late,
// and glibc 2.44 then loses a thread's values while another thread allocates its own. So the
// restart hides the variable, and loader-identity.c brings it back for the children.

#include <stddef.h>
#include <sys/syscall.h>

static long kernel(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return result;
}

static int starts_with(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) text++, prefix++;
    return !*prefix;
}

static int is_mapped(const char *name) {
    static char maps[1 << 16];
    long file = kernel(SYS_open, (long)"/proc/self/maps", 0, 0), length = 0, got;
    while ((got = kernel(SYS_read, file, (long)(maps + length), sizeof maps - 1 - length)) > 0) length += got;
    kernel(SYS_close, file, 0, 0);
    for (long at = 0; at < length; at++)
        if (starts_with(maps + at, name)) return 1;
    return 0;
}

static char *append(char *end, const char *text) {
    while ((*end = *text++)) end++;
    return end;
}

static size_t length_of(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

static const char *users_library_path(char **environment) {
    static const char name[] = "LD_LIBRARY_PATH=";
    for (; *environment; environment++)
        if (starts_with(*environment, name)) return *environment + sizeof name - 1;
    return "";
}

static void hide_audit(char **environment) {
    for (; *environment; environment++)
        if (starts_with(*environment, "LD_AUDIT=")) **environment = '_';
}

__attribute__((constructor)) static void switch_loader(int argc, char **argv, char **environment) {
    static char program[4096];
    if (kernel(SYS_readlink, (long)"/proc/self/exe", (long)program, sizeof program - 1) < 0) return;
    // Neither valgrind nor a loader that was named as the command would outlive a restart.
    if (is_mapped(LOADER) && (is_mapped("/valgrind/") || starts_with(program, LOADER))) return;
    hide_audit(environment);
    if (is_mapped(LOADER)) kernel(SYS_execve, (long)program, (long)argv, (long)environment);

    // --library-path replaces LD_LIBRARY_PATH, which the program may need for libraries of its own.
    const char *users_path = users_library_path(environment);
    char libraries[sizeof LIBRARIES + 1 + length_of(users_path)], *end = append(libraries, LIBRARIES);
    if (*users_path) append(append(end, ":"), users_path);

    char *arguments[argc + 9], **next = arguments;
    *next++ = LOADER;
    *next++ = "--library-path";
    *next++ = libraries;
    *next++ = "--preload";
    *next++ = IDENTITY;
    *next++ = "--argv0";
    *next++ = argv[0];
    *next++ = program;
    for (int i = 1; i < argc; i++) *next++ = argv[i];
    *next = NULL;
    kernel(SYS_execve, (long)LOADER, (long)arguments, (long)environment);

    // Going on would run the machine's ROCm under the wrong name.
    static const char message[] = "softgpu: cannot start " LOADER "\n";
    kernel(SYS_write, 2, (long)message, sizeof message - 1);
    kernel(SYS_exit_group, 127, 0, 0);
}

// Zero tells the loader that there is nothing to audit.
unsigned la_version(unsigned version) { return 0; }
