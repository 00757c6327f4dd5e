/* filtered POLICY COMMAND...: runs a command under a seccomp filter. The policy is "allow",
 * "no-bpf", or "no-probes", under which programs load and cannot be attached. */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    unsigned refuse = SECCOMP_RET_ERRNO | EPERM;
    unsigned on_probe = strcmp(argv[1], "allow") == 0 ? SECCOMP_RET_ALLOW : refuse;
    unsigned on_other_bpf = strcmp(argv[1], "no-bpf") == 0 ? refuse : SECCOMP_RET_ALLOW;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BPF_LINK_CREATE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, on_probe),
        BPF_STMT(BPF_RET | BPF_K, on_other_bpf),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        return 125;
    execvp(argv[2], argv + 2);
    return 127;
}
