/* A helper's link to mpitrace: a packet socket on standard input.
 *
 * A request is one packet of text, with at most one descriptor. Its reply is any number of lines
 * of tab-separated fields, the first of which says what the line is, and then the line ".".
 */
#ifndef MPITRACE_CHANNEL_H
#define MPITRACE_CHANNEL_H

#include <stdbool.h>

enum { CHANNEL_FD = 0, CHANNEL_PACKET_BYTES = 32768 };

/* Waits for a request. Returns its text, valid until the next call, or NULL once mpitrace has
 * gone. The caller owns `*fd`, which is -1 if none came. */
char *channel_receive(int *fd);

/* Adds to the current line, which must stay below 8 KB. */
void channel_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds a field of untrusted text, cut to 2 KB, with "?" for control characters. NULL is empty. */
void channel_text(const char *text);

void channel_end_line(void);

/* Ends the line and sends a copy of `fd` with it. */
void channel_end_line_with(int fd);

void channel_end_reply(void);

#endif
