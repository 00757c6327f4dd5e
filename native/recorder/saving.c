/* SPDX-License-Identifier: Apache-2.0 */
#include "saving.h"

#include "detach.h"
#include "identity.h"
#include "launcher_variables.h"
#include "mpitrace_saver.h"
#include "samples.h"
#include "shm.h"
#include "system.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <time.h>

#define RECORDER_NAME "libmpitrace-recorder.so"
#define SAVER_FROM_RECORDER "../libexec/mpitrace-saver"
#define LONGEST_EXIT_WAIT_MS 500
#define LONGEST_FLUSH_WAIT_MS 250
#define LONGEST_STACK_WAIT_MS 2000
/* Another rank may be between bind() and listen(), or an earlier saver about to exit. */
#define JOIN_TRIES 100
#define JOIN_PAUSE_NS 500000
#define FNV_BASIS 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static char program[PATH_MAX + sizeof SAVER_FROM_RECORDER];
static bool has_joined;

static uint64_t hash(uint64_t value, const char *text)
{
    for (; text && *text; text++)
        value = (value ^ (uint8_t)*text) * FNV_PRIME;
    return value * FNV_PRIME;
}

/* A key that all ranks of a launch share. It tells Slurm's steps apart, even of one launch. */
static uint64_t hash_launch(const struct mpitrace_table *table)
{
    static const char *const names[] = {LAUNCH_NAME_VARIABLES};
    uint64_t value = FNV_BASIS;
    bool is_named = table->control_port[0];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        value = hash(value, getenv(names[i]));
        is_named = is_named || getenv(names[i]);
    }
    return is_named ? hash(value, (const char *)table->control_port) : table->id;
}

/* The job's folder among the user's saved jobs. */
static char *name_job(const struct mpitrace_table *table)
{
    static const char *const ids[] = {JOB_ID_VARIABLES};
    static char name[80];
    const char *id = NULL;
    for (size_t i = 0; i < sizeof ids / sizeof *ids && !id; i++)
        id = getenv(ids[i]);
    if (strcmp(mpitrace_run_name(), SITE_RUN) != 0)
        snprintf(name, sizeof name, "run-%.32s", mpitrace_run_name());
    else if (id && id[0] == '/') /* Flux's path, from the batch job inwards */
        snprintf(name, sizeof name, "job-%.*s", (int)strcspn(id + 1, "/"), id + 1);
    else if (id)
        snprintf(name, sizeof name, "job-%.64s", id);
    else
        snprintf(name, sizeof name, "launch-%08" PRIx64, hash_launch(table) >> 32);
    for (char *letter = name; *letter; letter++)
        if (!isalnum((uint8_t)*letter) && *letter != '.')
            *letter = '-';
    return name;
}

/* Sets `program` to the saver's path. `name` points to RECORDER_NAME inside `path`. */
static bool find_saver_beside(const char *path, const char *name)
{
    static char resolved[PATH_MAX];
    snprintf(program, sizeof program, "%.*s" RECORDER_NAME, (int)(name - path), path);
    if (!realpath(program, resolved))
        return false;
    snprintf(program, sizeof program, "%.*s/" SAVER_FROM_RECORDER,
             (int)(strrchr(resolved, '/') - resolved), resolved);
    return access(program, X_OK) == 0;
}

static int check_object(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    const char *name = strstr(object->dlpi_name, RECORDER_NAME);
    return name && find_saver_beside(object->dlpi_name, name);
}

static bool find_saver(void)
{
    if (dl_iterate_phdr(check_object, NULL))
        return true;
    /* A static program loads nothing, but `mpitrace run` has named the recorder all the same. */
    const char *list = secure_getenv("LD_PRELOAD");
    const char *name = list ? strstr(list, RECORDER_NAME) : NULL;
    const char *path = name;
    while (path && path > list && !strchr(": ", path[-1]))
        path--;
    return name && find_saver_beside(path, name);
}

/* The saver belongs to the job, but must load none of its libraries and pass for none of its ranks.
 */
static char **savers_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **kept = (char **)calloc(count + 1, sizeof *kept);
    for (size_t from = 0, to = 0; kept && from < count; from++)
        if (strncmp(environ[from], "LD_", 3) != 0 && !mpitrace_is_launcher_variable(environ[from]))
            kept[to++] = environ[from];
    return kept;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Returns the connection, or -1 with errno set. */
static int send_request(struct mpitrace_request request, const int *files, size_t count)
{
    int connection = new_socket();
    if (connection < 0)
        return -1;
    errno = EPERM; /* if the socket is another user's */
    if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
        mpitrace_is_own_peer(connection, &(struct ucred){0}) &&
        mpitrace_send(connection, request, files, count, 0))
        return connection;
    int cause = errno;
    close(connection);
    errno = cause;
    return -1;
}

/* `files` are those of MPITRACE_JOINS, or -1 where there is none. */
static bool send_table(const struct mpitrace_table *table, const int *files)
{
    size_t count = files[1] < 0 || files[2] < 0 ? 1 : MPITRACE_JOINING_FILES;
    int connection =
        send_request((struct mpitrace_request){table->id, MPITRACE_JOINS}, files, count);
    if (connection >= 0)
        close(connection);
    return connection >= 0;
}

/* The rank that binds the socket starts the saver. Another rank's success gives EADDRINUSE. */
static bool start_saver(const struct mpitrace_table *table, const int *files, char *folder)
{
    /* PID 1 of a container would become the saver's parent, so it starts none. */
    errno = ECHILD;
    int listener = getpid() != 1 && find_saver() ? new_socket() : -1;
    if (listener < 0)
        return false;
    char number[16];
    snprintf(number, sizeof number, "%d", listener);
    char *arguments[] = {program, number, folder, name_job(table), (char *)mpitrace_shm_name(),
                         NULL};
    char **environment = savers_environment();
    /* The table is sent first, so that the saver never finds itself with no rank. */
    bool is_started = environment &&
                      bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                      listen(listener, SOMAXCONN) == 0 && send_table(table, files) &&
                      mpitrace_start_detached(arguments, environment, (int[]){listener, -1});
    int cause = errno;
    free((void *)environment);
    close(listener);
    errno = cause;
    return is_started;
}

void mpitrace_saver_join(const struct mpitrace_table *table, int file, char *folder)
{
    /* A scheduler ends each step's processes apart, so steps share no saver. */
    uint64_t key = hash(hash_launch(table), (const char *)table->host);
    key = hash(hash(key, folder), mpitrace_run_name());
    /* Nor do containers: one cannot read another's ranks, and its files go when its rank ends. */
    char mounts[32] = "";
    if (readlink("/proc/self/ns/mnt", mounts, sizeof mounts - 1) > 0)
        key = hash(key, mounts);
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "mpitrace-saver.%u.%016" PRIx64,
             geteuid(), key);
    int files[MPITRACE_JOINING_FILES] = {file, -1, -1};
    if (mpitrace_wants_paths()) {
        files[1] = mpitrace_samples_create();
        /* Yama would not let the sampler open it. Nor can a rank allow that without withdrawing
         * what it has allowed its MPI library's other ranks. */
        files[2] = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    }
    for (int tries = 0; tries < JOIN_TRIES; tries++) {
        has_joined = send_table(table, files) ||
                     (errno == ECONNREFUSED && start_saver(table, files, folder));
        if (has_joined || (errno != EADDRINUSE && errno != EAGAIN))
            break;
        if (tries)
            nanosleep(&(struct timespec){.tv_nsec = JOIN_PAUSE_NS}, NULL);
    }
    /* Without `run`, a site may have installed the recorder alone. */
    if (!has_joined && strcmp(mpitrace_run_name(), SITE_RUN) != 0)
        mpitrace_warn("start", "mpitrace-saver", "If this rank is killed, it may not be saved.");
    for (size_t i = 1; i < MPITRACE_JOINING_FILES; i++)
        if (files[i] >= 0)
            close(files[i]);
}

bool mpitrace_has_saver(void)
{
    return has_joined;
}

static void ask(struct mpitrace_request request, int longest_wait_ms)
{
    int connection = has_joined ? send_request(request, NULL, 0) : -1;
    if (connection < 0)
        return;
    poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, longest_wait_ms);
    close(connection);
}

void mpitrace_saver_flush(void)
{
    if (mpitrace_has_samples())
        ask((struct mpitrace_request){0, MPITRACE_FLUSHES}, LONGEST_FLUSH_WAIT_MS);
}

void mpitrace_saver_await_stack(void)
{
    ask((struct mpitrace_request){0, MPITRACE_FLUSHES}, LONGEST_STACK_WAIT_MS);
}

void mpitrace_saver_leave(const struct mpitrace_table *table, bool is_in_folder)
{
    ask((struct mpitrace_request){table->id, is_in_folder ? MPITRACE_EXITS_SAVED : MPITRACE_EXITS},
        LONGEST_EXIT_WAIT_MS);
}
