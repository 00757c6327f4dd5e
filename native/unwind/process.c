#include "process.h"

#include "confine.h"
#include "mapped_file.h"
#include "python.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_MAPPINGS = 8192, MAX_MODULES = 512, PROC_PATH_BYTES = 96 };

int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

bool thread_file(pid_t pid, pid_t tid, const char *name, char *text, size_t bytes)
{
    char path[PROC_PATH_BYTES];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, bytes - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool thread_status(pid_t pid, pid_t tid, struct thread_status *status)
{
    enum { FAULTS = 10, USER_TICKS = 14, SYSTEM_TICKS = 15, START_TICKS = 22, PROCESSOR = 39 };
    char text[1024];
    /* The command's name, in brackets, may hold anything. */
    char *field = thread_file(pid, tid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!field || strlen(field) < 4)
        return false;
    *status = (struct thread_status){.state = field[2]};
    field += 3;
    for (int number = 4; number <= PROCESSOR; number++) {
        uint64_t value = strtoull(field, &field, 10);
        if (number == FAULTS)
            status->minor_faults = value;
        if (number == USER_TICKS || number == SYSTEM_TICKS)
            status->cpu_ticks += value;
        if (number == SYSTEM_TICKS)
            status->system_ticks = value;
        if (number == START_TICKS)
            status->start_ticks = value;
        if (number == PROCESSOR)
            status->cpu = (int)value;
    }
    return true;
}

bool process_is_alive(const struct process *process)
{
    struct thread_status status;
    return thread_status(process->pid, process->pid, &status) &&
           status.start_ticks == process->start_ticks && status.state != 'Z';
}

size_t process_threads(const struct process *process, pid_t *tids)
{
    char path[PROC_PATH_BYTES];
    (void)snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    DIR *folder = opendir(path);
    size_t count = 0;
    if (!folder)
        return 0;
    for (struct dirent *entry; count < MAX_THREADS && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            tids[count++] = (pid_t)strtol(entry->d_name, NULL, 10);
    closedir(folder);
    return process_is_alive(process) ? count : 0;
}

static void forget_mappings(struct process *process)
{
    for (size_t i = 0; i < process->mapping_count; i++)
        free(process->mappings[i].path);
    process->mapping_count = 0;
}

/* START-END rwxp OFFSET DEVICE INODE PATH */
static bool parse_mapping(char *line, struct mapping *mapping)
{
    *mapping = (struct mapping){.start = strtoull(line, &line, 16)};
    if (*line != '-')
        return false;
    mapping->end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 6) < 6 || line[3] != 'x')
        return false;
    mapping->offset = strtoull(line + 5, &line, 16);
    line += strspn(line, " ");
    mapping->inode = strtoull(line + strcspn(line, " "), &line, 10);
    line += strspn(line, " ");
    size_t length = strcspn(line, "\n");
    static const char deleted[] = " (deleted)";
    if (length >= sizeof deleted &&
        !strncmp(line + length + 1 - sizeof deleted, deleted, sizeof deleted - 1))
        length -= sizeof deleted - 1;
    mapping->path = memcpy(must_allocate(length + 1), line, length);
    return true;
}

static int read_mappings(struct process *process)
{
    char path[PROC_PATH_BYTES];
    int64_t started = now();
    process->next_reading = started + SECOND;
    (void)snprintf(path, sizeof path, "/proc/%d/maps", process->pid);
    FILE *maps = fopen(path, "r");
    if (!maps)
        return errno;
    if (process_is_alive(process)) {
        forget_mappings(process);
        char *line = NULL;
        size_t capacity = 0;
        struct mapping mapping;
        while (process->mapping_count < MAX_MAPPINGS && getline(&line, &capacity, maps) > 0) {
            if (!parse_mapping(line, &mapping))
                continue;
            size_t count = process->mapping_count++;
            process->mappings = must_resize(process->mappings, count + 1, sizeof mapping);
            process->mappings[count] = mapping;
        }
        free(line);
    }
    (void)fclose(maps);
    /* Wait 500 times as long as the reading took, so that many mappings cost no larger share of
     * our time. */
    int64_t rest = 500 * (now() - started);
    process->next_reading = started + (rest < 5 * SECOND ? rest : 5 * SECOND);
    return 0;
}

bool process_refresh(struct process *process)
{
    return now() >= process->next_reading && read_mappings(process) == 0;
}

int process_init(struct process *process, pid_t pid, uint64_t start_ticks)
{
    *process = (struct process){.pid = pid, .start_ticks = start_ticks};
    int error = read_mappings(process);
    return process_is_alive(process) ? error : ESRCH;
}

void process_deinit(struct process *process)
{
    forget_mappings(process);
    free(process->mappings);
    free(process->hidden_returns);
    python_release(process->python);
    for (size_t i = 0; i < process->module_count; i++)
        module_release(process->modules[i]);
    free((void *)process->modules);
}

static struct module *open_module(struct process *process, const struct mapping *mapping)
{
    struct module *module = NULL;
    if (!strcmp(mapping->path, "[vdso]")) {
        module = module_acquire_vdso();
    } else if (mapping->path[0] == '/') {
        int fd = mapped_file_find(process->pid, mapping, WHOLE_FILE);
        if (fd < 0)
            return NULL;
        module = module_acquire(fd, strrchr(mapping->path, '/') + 1);
        close(fd);
    }
    if (!module)
        return NULL;
    module->pid = process->pid;
    for (size_t i = 0; i < process->module_count; i++) {
        if (process->modules[i] == module) {
            module->users--;
            return module;
        }
    }
    if (process->module_count == MAX_MODULES) {
        module_release(module);
        return NULL;
    }
    process->modules =
        must_resize((void *)process->modules, process->module_count + 1, sizeof(void *));
    process->modules[process->module_count++] = module;
    return module;
}

/* The first process that maps a file decides for all. */
static void settle_role(const struct process *process, const struct mapping *mapping)
{
    struct evidence *evidence = must_resize(NULL, process->mapping_count, sizeof *evidence);
    struct loaded_file *files = must_resize(NULL, process->mapping_count, sizeof *files);
    for (size_t i = 0; i < process->mapping_count; i++) {
        const struct mapping *each = &process->mappings[i];
        int fd = each->path[0] == '/' ? mapped_file_find(process->pid, each, OUTLINE) : -1;
        module_read_evidence(&evidence[i], fd, last_name(each->path));
        if (fd >= 0)
            close(fd);
        files[i] = (struct loaded_file){.evidence = &evidence[i], .path = each->path};
    }
    find_components(files, process->mapping_count);
    /* The files of a process that has just exited cannot be read. */
    if (process_is_alive(process))
        module_settle_role(mapping->module, files[mapping - process->mappings].is_component);
    free(files);
    free(evidence);
}

static int compare_with_mapping(const void *address, const void *element)
{
    const struct mapping *mapping = element;
    uint64_t wanted = *(const uint64_t *)address;
    return wanted < mapping->start ? -1 : wanted >= mapping->end;
}

const struct mapping *process_mapping(struct process *process, uint64_t address)
{
    if (!process->mapping_count)
        return NULL;
    struct mapping *mapping = bsearch(&address, process->mappings, process->mapping_count,
                                      sizeof *mapping, compare_with_mapping);
    if (mapping && !mapping->opened) {
        mapping->opened = true;
        mapping->module = open_module(process, mapping);
        if (mapping->module && mapping->module->may_be_component)
            settle_role(process, mapping);
    }
    return mapping;
}
