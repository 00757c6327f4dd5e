/* Leaves a file beside its library, named after whoever loads it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void mark(void)
{
    char path[4096];
    Dl_info self;
    dladdr((void *)mark, &self);
    snprintf(path, sizeof path, "%s.loaded-by-%d", self.dli_fname, geteuid());
    close(creat(path, 0644));
}
