/* The ranks' side of the handshake in support/jobs.py. Outside a test, it does nothing. */
#ifndef HANDSHAKE_H
#define HANDSHAKE_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* Sends one message and returns the connection, or -1 outside a test. */
static inline int handshake_send(const char *kind, const char *name, double value)
{
    const char *path = getenv("HANDSHAKE_SOCKET");
    if (!path)
        return -1;
    static struct sockaddr_un empty;
    struct sockaddr_un address = empty;
    address.sun_family = AF_UNIX;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) != 0)
        _exit(99);
    dprintf(connection, "%s %s %.17g\n", kind, name, value);
    return connection;
}

/* Blocks, using no CPU, until the test releases this rank. Exits if the test has gone. */
static inline void pause_at(const char *checkpoint)
{
    int connection = handshake_send("pause", checkpoint, 0);
    if (connection < 0)
        return;
    char go;
    ssize_t received;
    do
        received = read(connection, &go, 1);
    while (received < 0 && errno == EINTR);
    if (received != 1)
        _exit(99);
    close(connection);
}

/* Hands the test a figure, and goes on. */
static inline void tell(const char *name, double value)
{
    int connection = handshake_send("tell", name, value);
    if (connection >= 0)
        close(connection);
}

/* Seconds on a clock that makes no MPI call. */
static inline double now(void)
{
    struct timespec moment;
    clock_gettime(CLOCK_MONOTONIC, &moment);
    return (double)moment.tv_sec + (double)moment.tv_nsec * 1e-9;
}

#endif
