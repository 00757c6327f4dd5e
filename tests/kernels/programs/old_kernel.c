/*
 * Preloaded into mpitrace, makes this kernel answer as an older one does. OLD_KERNEL names it:
 *   6.6   has uprobe_multi, without the fix that makes it follow threads
 *   5.4   has no links, batches, cookies or bpf_probe_read_user
 *   4.18  also wants its version in each program, takes only small programs of the first
 *         instruction set, and replaces an event that is defined again
 * A seccomp filter refuses the commands. What it cannot see is behind pointers, and is checked
 * here. An old verifier's own analysis is not imitated.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LINK_PID_AT = 56, STATED_PATCH_LEVEL = 7 };

static bool is(const char *version)
{
    return strcmp(getenv("OLD_KERNEL"), version) == 0;
}

__attribute__((constructor)) static void refuse_newer_commands(void)
{
    if (is("6.6"))
        return;
    unsigned last = is("4.18") ? BPF_TASK_FD_QUERY : BPF_BTF_GET_NEXT_ID;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        abort();
}

static bool is_too_new(const struct bpf_insn *instruction)
{
    int last_helper = is("4.18") ? BPF_FUNC_get_current_cgroup_id : BPF_FUNC_tcp_gen_syncookie;
    if (instruction->code == (BPF_JMP | BPF_CALL))
        return instruction->src_reg != 0 || instruction->imm > last_helper;
    if (BPF_CLASS(instruction->code) == BPF_STX && BPF_MODE(instruction->code) == BPF_ATOMIC)
        return instruction->imm != BPF_ADD;
    if (instruction->code == (BPF_LD | BPF_DW | BPF_IMM))
        return is("4.18") && instruction->src_reg > BPF_PSEUDO_MAP_FD;
    return is("4.18") && BPF_CLASS(instruction->code) == BPF_JMP32;
}

enum visit { UNSEEN, ON_PATH, DONE };

static bool loops(const struct bpf_insn *code, int at, char *visits)
{
    if (visits[at] != UNSEEN)
        return visits[at] == ON_PATH;
    visits[at] = ON_PATH;
    int operation = BPF_CLASS(code[at].code) == BPF_JMP ? BPF_OP(code[at].code) : BPF_CALL;
    bool goes_on = operation != BPF_EXIT && operation != BPF_JA;
    bool jumps = operation != BPF_EXIT && operation != BPF_CALL;
    bool found = (goes_on && loops(code, at + 1, visits)) ||
                 (jumps && loops(code, at + 1 + code[at].off, visits));
    visits[at] = DONE;
    return found;
}

/* Unlike the one that uname gives, as on Debian. */
static unsigned stated_version(void)
{
    struct utsname names;
    unsigned major = 0, minor = 0;
    uname(&names);
    sscanf(names.release, "%u.%u", &major, &minor);
    return major << 16 | minor << 8 | STATED_PATCH_LEVEL;
}

static int refusal(long command, const union bpf_attr *request)
{
    if (is("6.6"))
        return command == BPF_LINK_CREATE && *(int *)((char *)request + LINK_PID_AT) < 0 ? EBADF
                                                                                         : 0;
    if (command != BPF_PROG_LOAD)
        return 0;
    const struct bpf_insn *code = (const struct bpf_insn *)request->insns;
    for (unsigned at = 0; at < request->insn_cnt; at++)
        if (is_too_new(&code[at]))
            return EINVAL;
    if (!is("4.18"))
        return 0;
    if (request->insn_cnt > BPF_MAXINSNS)
        return E2BIG;
    char visits[BPF_MAXINSNS] = {UNSEEN};
    bool is_kprobe = request->prog_type == BPF_PROG_TYPE_KPROBE;
    return loops(code, 0, visits) || (is_kprobe && request->kern_version != stated_version())
               ? EINVAL
               : 0;
}

static long real_syscall(long number, const long *words)
{
    static long (*next)(long, ...);
    if (!next)
        next = dlsym(RTLD_NEXT, "syscall");
    return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* ctypes looks names up in the whole process, and so finds this before libc's. */
long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int index = 0; index < 6; index++)
        words[index] = va_arg(arguments, long);
    va_end(arguments);
    int error = number == SYS_bpf ? refusal((int)words[0], (union bpf_attr *)words[1]) : 0;
    if (!error)
        return real_syscall(number, words);
    errno = error;
    return -1;
}

static ssize_t real_write(int fd, const void *data, size_t size)
{
    return real_syscall(SYS_write, (long[6]){fd, (long)data, (long)size});
}

/* Of several definitions with one name, only the last is left. */
ssize_t write(int fd, const void *data, size_t size)
{
    const char *text = data;
    if (!is("4.18") || size < 11 || memcmp(text + 1, ":mpitrace/", 10) != 0)
        return real_write(fd, data, size);
    const char *newline = memrchr(text, '\n', size - 1);
    size_t skipped = newline ? (size_t)(newline + 1 - text) : 0;
    return real_write(fd, text + skipped, size - skipped) < 0 ? -1 : (ssize_t)size;
}
