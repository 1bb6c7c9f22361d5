// When preloaded, this makes every folder whose path contains "nfs" seem to be on NFS.

#include <linux/magic.h>
#include <sys/statfs.h>

#include <cstring>

int statfs(const char *path, struct statfs *status) {
    *status = {strstr(path, "nfs") ? NFS_SUPER_MAGIC : EXT4_SUPER_MAGIC};
    return 0;
}
