// Gives a program that loader-switch.c restarted its own name, path and variables back.
// Without this, the name and path would be the loader's.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((constructor)) static void restore_name(void) { prctl(PR_SET_NAME, program_invocation_short_name); }

__attribute__((constructor)) static void restore_audit(void) {
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "_D_AUDIT=", 9) == 0) **variable = 'L';
}

ssize_t readlink(const char *path, char *buffer, size_t size) {
    if (strcmp(path, "/proc/self/exe") != 0) return readlinkat(AT_FDCWD, path, buffer, size);
    const char *program = (const char *)getauxval(AT_EXECFN);
    size_t length = strnlen(program, size);
    memcpy(buffer, program, length);
    return length;
}
