#include "loader.h"

#include <dlfcn.h>

#include "arch.h"
#include "image.h"

struct job {
    void (*work)(void *);
    void *argument;
    bool done;
};

struct holder {
    const void *address;
    const char *path;
};

static THREAD_LOCAL struct job *pending;

/* Threads that race to set these store the same values. */
static void *_Atomic self;
static void *(*_Atomic real_dlsym)(void *, const char *);
static void *(*_Atomic real_dlvsym)(void *, const char *, const char *);

/* dlsym holds the loader's lock while it runs the resolver of an IFUNC. No other public interface
 * runs a callback under that lock. */
__attribute__((used)) static void (*run_pending_job(void))(void)
{
    struct job *job = pending;
    pending = NULL;
    if (job) {
        job->work(job->argument);
        job->done = true;
    }
    return NULL;
}

__attribute__((visibility("default"), ifunc("run_pending_job"))) void mpitrace_loader_lock(void);

/* Not dladdr, which searches the whole symbol table. */
static int find_holder(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct holder *holder = argument;
    const struct image image = {
        .base = info->dlpi_addr, .headers = info->dlpi_phdr, .header_count = info->dlpi_phnum};
    holder->path = info->dlpi_name;
    return image_segment(&image, holder->address, 0) != NULL;
}

void *loader_pin(const void *address)
{
    struct holder holder = {.address = address};
    if (!dl_iterate_phdr(find_holder, &holder) || !holder.path[0])
        return NULL;
    void *handle = dlopen(holder.path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (!handle)
        (void)dlerror();
    return handle;
}

static int find_real_dlsym(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct image image;
    image_init(&image, info);
    /* Tools define dlsym too, but only the C library defines all of these. */
    const char *names[] = {"dlsym", "dlvsym", "dlinfo", "dladdr1"};
    void *found[4];
    for (size_t i = 0; i < 4; i++) {
        found[i] = image_definition(&image, names[i]);
        if (!found[i])
            return 0;
    }
    real_dlsym = found[0];
    real_dlvsym = found[1];
    return 1;
}

bool loader_exclusively(void (*work)(void *), void *argument)
{
    if (!self && dl_iterate_phdr(find_real_dlsym, NULL))
        self = loader_pin((const void *)&self);
    if (!self)
        return false;
    struct job job = {work, argument, false}, *interrupted = pending;
    pending = &job;
    real_dlsym(self, "mpitrace_loader_lock");
    pending = interrupted;
    return job.done;
}

struct link_map *loader_self(void)
{
    return self;
}

void *loader_lookup(const void *return_point, void *handle, const char *name, const char *version)
{
    void *found;
    if (return_point)
        found = arch_call_from(handle, name, version,
                               version ? (void *)real_dlvsym : (void *)real_dlsym, return_point);
    else
        found = version ? real_dlvsym(handle, name, version) : real_dlsym(handle, name);
    if (!found)
        (void)dlerror();
    return found;
}
