/* Repeats its calls under a filter that makes every system call but exit fatal. */
#include "stand_in.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/filter.h>
#include <malloc.h>

static __attribute__((noinline)) void barriers(void)
{
    for (int i = 0; i < 100000; i++)
        MPI_Barrier(0);
}

int main(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    barriers();
    size_t allocated = mallinfo2().uordblks;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    barriers();
    /* Not _exit, which the recorder notes as the rank's ending. */
    return syscall(SYS_exit_group, mallinfo2().uordblks != allocated);
}
