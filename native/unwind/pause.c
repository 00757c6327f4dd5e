#include "pause.h"

#include "process.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

struct batch {
    struct pause *pauses;
    size_t count, waiting;
    int64_t deadline;
    int64_t none_stopped_at;
    pid_t tracer;
};

void prefer_low_latency(void)
{
    /* struct sched_attr, which older C libraries lack. Before Linux 6.12 the slice is ignored. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } wish = {.size = sizeof wish, .nice = getpriority(PRIO_PROCESS, 0), .slice = MILLISECOND / 2};
    syscall(SYS_sched_setattr, 0, &wish, 0);
    prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
}

static bool is_forbidden;

void forbid_pauses(void)
{
    is_forbidden = true;
}

bool may_trace(pid_t pid)
{
    if (is_forbidden)
        return false;
    char byte;
    return process_vm_readv(pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0) >=
               0 ||
           errno == EFAULT;
}

static void capture_and_release(struct pause *pause, int status)
{
    int signal_number = status & 0xff;
    bool is_delivery = status >> 8 == 0;
    /* The thread may have entered a call in the microseconds since it was looked at. A stop by job
     * control breaks off system calls with or without us. */
    if (is_delivery || signal_number == SIGTRAP)
        restart_broken_call(pause->tid);
    pause->error = registers_from_tracee(&pause->capture.registers, pause->tid) ? 0 : ESRCH;
    if (!pause->error)
        capture_copy_stack(&pause->capture, pause->tid, pause->buffer, pause->buffer_bytes);
    ptrace(PTRACE_DETACH, pause->tid, 0, (long)(is_delivery ? signal_number : 0));
}

static void release_the_stopped(struct batch *batch)
{
    for (;;) {
        siginfo_t event = {0};
        int64_t asked_at = now();
        /* WNOWAIT leaves a signal with the thread, which gets it even if we are killed. */
        waitid(P_ALL, 0, &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
        if (!event.si_pid) {
            batch->none_stopped_at = asked_at;
            return;
        }
        struct pause *pause = batch->pauses;
        while (pause < batch->pauses + batch->count && pause->tid != event.si_pid)
            pause++;
        bool is_ours = pause < batch->pauses + batch->count;
        if (is_ours && event.si_code == CLD_TRAPPED) {
            capture_and_release(pause, event.si_status);
            pause->length = now() - batch->none_stopped_at;
        } else {
            /* Reap a thread that has exited: its parent hears of that only once the tracer has. */
            waitid(P_PID, event.si_pid, &event, WSTOPPED | WEXITED | WNOHANG | __WALL);
        }
        batch->waiting -= batch->waiting > 0;
    }
}

static bool may_stop(const struct pause *pause)
{
    struct thread_status status;
    return awake_check(pause->awake, pause->pid, pause->tid) ||
           (thread_status(pause->pid, pause->tid, &status) && status.state == 'T');
}

static void *trace(void *argument)
{
    struct batch *batch = argument;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    batch->tracer = (pid_t)syscall(SYS_gettid);
    /* Stopped ranks wait while this thread waits for a CPU. Without privilege this fails. */
    setpriority(PRIO_PROCESS, batch->tracer, -20);
    batch->none_stopped_at = now();
    for (struct pause *pause = batch->pauses; pause < batch->pauses + batch->count; pause++) {
        if (!may_stop(pause)) {
            pause->error = EAGAIN;
            release_the_stopped(batch);
            continue;
        }
        if (ptrace(PTRACE_SEIZE, pause->tid, 0, 0) != 0) {
            pause->error = errno;
            continue;
        }
        ptrace(PTRACE_INTERRUPT, pause->tid, 0, 0);
        awake_note_stop(pause->awake);
        batch->waiting++;
        release_the_stopped(batch);
    }
    while (batch->waiting && now() < batch->deadline) {
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = MILLISECOND});
        release_the_stopped(batch);
    }
    return NULL;
}

void pause_threads(struct pause *pauses, size_t count, int64_t deadline)
{
    struct batch batch = {.pauses = pauses, .count = count, .deadline = deadline};
    for (size_t i = 0; i < count; i++) {
        pauses[i].error = ETIMEDOUT;
        pauses[i].length = 0;
    }
    /* A thread that has not stopped, such as one in uninterruptible sleep, cannot be detached. But
     * the kernel lets it go when its tracer exits, so each batch has a tracer of its own. */
    pthread_t tracer;
    if (!count || is_forbidden || pthread_create(&tracer, NULL, trace, &batch) != 0)
        return;
    pthread_join(tracer, NULL);
    /* The join returns a little before the kernel has let go. */
    while (batch.waiting && syscall(SYS_tgkill, getpid(), batch.tracer, 0) == 0)
        usleep(100);
}
