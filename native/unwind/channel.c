#include "channel.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum { LINE_BYTES = 8192, TEXT_BYTES = 2048 };

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static char reply[CHANNEL_PACKET_BYTES];
static size_t used;

char *channel_receive(int *fd)
{
    static char request[CHANNEL_PACKET_BYTES + 1];
    union control control;
    struct iovec data = {request, CHANNEL_PACKET_BYTES};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    *fd = -1;
    ssize_t length = recvmsg(CHANNEL_FD, &message, 0);
    if (length <= 0)
        return NULL;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(header), sizeof *fd);
    request[length] = '\0';
    return request;
}

static void flush(int fd)
{
    union control control = {0};
    struct iovec data = {reply, used};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    /* A failure means that mpitrace has gone, which the next receive reports. */
    (void)sendmsg(CHANNEL_FD, &message, MSG_NOSIGNAL);
    used = 0;
}

void channel_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(reply + used, sizeof reply - used, format, arguments);
    va_end(arguments);
    if (length > 0 && (size_t)length < sizeof reply - used)
        used += (size_t)length;
}

void channel_text(const char *text)
{
    size_t start = used + 1;
    channel_print("\t%.*s", TEXT_BYTES, text ? text : "");
    for (size_t i = start; i < used; i++)
        if ((unsigned char)reply[i] < ' ' || reply[i] == '\x7f')
            reply[i] = '?';
}

void channel_end_line(void)
{
    channel_print("\n");
    if (used > sizeof reply - LINE_BYTES)
        flush(-1);
}

void channel_end_line_with(int fd)
{
    channel_print("\n");
    flush(fd);
}

void channel_end_reply(void)
{
    channel_print(".\n");
    flush(-1);
}
