/* with_pid PID COMMAND...: runs a command as a process with that PID. */
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    pid_t pid = atoi(argv[1]);
    struct clone_args options = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &options, sizeof options);
    if (child == 0)
        execvp(argv[2], argv + 2);
    int status;
    if (child <= 0 || wait(&status) < 0)
        return 125;
    return status != 0;
}
