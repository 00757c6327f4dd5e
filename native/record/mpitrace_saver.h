/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a rank tells its node's saver: one request for each connection to an abstract SOCK_SEQPACKET
 * socket. Each end checks that the other is the same user's. The saver answers by closing.
 */
#ifndef MPITRACE_SAVER_H
#define MPITRACE_SAVER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum mpitrace_request_kind {
    /*
     * With a descriptor of the table, open for writing, that does not share the rank's lock. For
     * the sampler there follow one of its mpitrace_samples and one of its memory, read-only.
     */
    MPITRACE_JOINS,
    MPITRACE_EXITS,
    /* The rank has written its last table to the profile folder itself. */
    MPITRACE_EXITS_SAVED,
    /* The rank is about to, and wants its latest samples in the table. It gives no table's id. */
    MPITRACE_FLUSHES,
};

#define MPITRACE_JOINING_FILES 3

struct mpitrace_request {
    uint64_t table_id;
    uint64_t kind;
};

union mpitrace_descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(MPITRACE_JOINING_FILES * sizeof(int))];
};

static inline bool mpitrace_send(int connection, struct mpitrace_request request, const int *files,
                                 size_t count, int flags)
{
    union mpitrace_descriptors control = {.header = {.cmsg_len = CMSG_LEN(count * sizeof *files),
                                                     .cmsg_level = SOL_SOCKET,
                                                     .cmsg_type = SCM_RIGHTS}};
    if (count)
        memcpy(CMSG_DATA(&control.header), files, count * sizeof *files);
    struct msghdr message = {
        .msg_iov = &(struct iovec){&request, sizeof request},
        .msg_iovlen = 1,
        .msg_control = count ? &control : NULL,
        .msg_controllen = count ? CMSG_SPACE(count * sizeof *files) : 0,
    };
    return sendmsg(connection, &message, flags | MSG_NOSIGNAL) > 0;
}

/* Returns how many descriptors came with the request, or -1 if there is none. */
static inline int mpitrace_receive(int connection, struct mpitrace_request *request,
                                   int files[MPITRACE_JOINING_FILES])
{
    union mpitrace_descriptors control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){request, sizeof *request},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(MPITRACE_JOINING_FILES * sizeof *files),
    };
    if (recvmsg(connection, &message, 0) != sizeof *request)
        return -1;
    size_t bytes = CMSG_FIRSTHDR(&message) ? control.header.cmsg_len - CMSG_LEN(0) : 0;
    memcpy(files, CMSG_DATA(&control.header), bytes);
    return (int)(bytes / sizeof *files);
}

static inline bool mpitrace_is_own_peer(int connection, struct ucred *peer)
{
    socklen_t size = sizeof *peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &size) == 0 &&
           peer->uid == geteuid();
}

#endif
