/* Checks that its first MPI call has given it no child, signal, thread or descriptor. */
#include "handshake.h"
#include "stand_in.h"

#include <dirent.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int main(int argc, char **argv)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    int files = count_entries("/proc/self/fd");
    int threads = count_entries("/proc/self/task");
    MPI_Init(&argc, &argv);
    pause_at("ready");
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    CHECK(sigpending(&signals) == 0 && !sigismember(&signals, SIGCHLD));
    CHECK(count_entries("/proc/self/fd") == files && count_entries("/proc/self/task") == threads);
    return MPI_Finalize();
}
