/* SPDX-License-Identifier: Apache-2.0 */
#include "sampler_link.h"

#include "mpitrace_saver.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>

static char program[PATH_MAX];
static int channel = -1;

void sampler_find_beside(const char *saver)
{
    const char *name = strrchr(saver, '/');
    (void)snprintf(program, sizeof program, "%.*smpitrace-sampler",
                   name ? (int)(name + 1 - saver) : 0, saver);
}

static void start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return;
    (void)signal(SIGCHLD, SIG_IGN);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn(NULL, program, &actions, NULL, (char *[]){program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    channel = ends[0];
    /* Hundreds of ranks may join before it reads the first. */
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 100000},
               sizeof(struct timeval));
}

void sampler_join(pid_t pid, const int *files)
{
    struct mpitrace_request request = {(uint64_t)pid, MPITRACE_JOINS};
    if (channel >= 0) {
        if (mpitrace_send(channel, request, files, MPITRACE_JOINING_FILES, 0) || errno == EAGAIN)
            return;
        close(channel);
        channel = -1;
    }
    start();
    mpitrace_send(channel, request, files, MPITRACE_JOINING_FILES, 0);
}

void sampler_flush(pid_t pid, int connection)
{
    mpitrace_send(channel, (struct mpitrace_request){(uint64_t)pid, MPITRACE_FLUSHES}, &connection,
                  1, MSG_DONTWAIT);
}
