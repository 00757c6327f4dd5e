/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a rank tells its node's saver: one request for each connection to an abstract SOCK_SEQPACKET
 * socket. Each end checks that the other is the same user's. The saver answers by closing.
 */
#ifndef MPITRACE_SAVER_H
#define MPITRACE_SAVER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

enum mpitrace_request_kind {
    /* With a descriptor of the table, open for writing, that does not share the rank's lock. */
    MPITRACE_JOINS,
    MPITRACE_EXITS,
    /* The rank has written its last table to the profile folder itself. */
    MPITRACE_EXITS_SAVED,
};

struct mpitrace_request {
    uint64_t table_id;
    uint64_t kind;
};

union mpitrace_one_descriptor {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static inline bool mpitrace_is_own_peer(int connection, struct ucred *peer)
{
    socklen_t size = sizeof *peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &size) == 0 &&
           peer->uid == geteuid();
}

#endif
