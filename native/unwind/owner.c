#include "owner.h"

#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_GROUPS = 1024 };

/* The numbers on one line of /proc/PID/status. */
static size_t read_ids(const char *status, const char *field, unsigned *ids, size_t room)
{
    size_t count = 0;
    char *at = strstr(status, field);
    for (at = at ? at + strlen(field) : ""; count < room && *(at += strspn(at, " \t")) >= '0';) {
        char *start = at;
        ids[count++] = (unsigned)strtoul(start, &at, 10);
    }
    return count;
}

bool become_owner(pid_t pid)
{
    if (geteuid() != 0)
        return true;
    static char status[1 << 16];
    static gid_t groups[MAX_GROUPS];
    uid_t user;
    gid_t group;
    (void)snprintf(status, sizeof status, "/proc/%d/status", pid);
    FILE *file = fopen(status, "re");
    if (!file)
        return false;
    status[fread(status, 1, sizeof status - 1, file)] = '\0';
    (void)fclose(file);
    if (!read_ids(status, "\nUid:", &user, 1) || !read_ids(status, "\nGid:", &group, 1))
        return false;
    if (user == 0)
        return true;
    size_t count = read_ids(status, "\nGroups:", groups, MAX_GROUPS);
    prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    if (setgroups(count, groups) != 0 || setgid(group) != 0 || setuid(user) != 0)
        return false;
    const unsigned tracing = 1U << CAP_SYS_PTRACE;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{tracing, tracing, tracing}};
    /* Where root lacks it, the user's own rights may do. */
    syscall(SYS_capset, &header, sets);
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_PTRACE, 0, 0);
    return true;
}
