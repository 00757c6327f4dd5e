/* SPDX-License-Identifier: Apache-2.0 */
#include "gate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LONGEST_WAIT_SECONDS 120

bool mpitrace_has_gate(void)
{
    return secure_getenv("MPITRACE_GATE") != NULL;
}

void mpitrace_wait_at_gate(enum gate_request request)
{
    const char *name = secure_getenv("MPITRACE_GATE");
    int connection = name ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (connection < 0)
        return;
    struct timeval patience = {.tv_sec = LONGEST_WAIT_SECONDS};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%.64s", name);
    char byte = (char)request;
    if (connect(connection, (struct sockaddr *)&address, sizeof(sa_family_t) + 1 + length) == 0 &&
        send(connection, &byte, 1, MSG_NOSIGNAL) == 1)
        while (recv(connection, &byte, 1, 0) < 0 && errno == EINTR)
            continue;
    close(connection);
}
