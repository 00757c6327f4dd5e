#include "python.h"

#include "channel.h"
#include "confine.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Where glibc's struct pthread has the thread's ID. */
#if defined(__x86_64__)
enum { PTHREAD_TID = 720 };
#else
enum { PTHREAD_TID = 208 };
#endif
/* From 3.12, owners from this one up mark where C code entered the interpreter. */
enum { FIRST_SHIM_OWNER = 3 };
enum { ATTEMPTS = 4, MAX_INTERPRETERS = 64, TAG_BITS = 3 };

static bool is_named_python(const char *path)
{
    return !fnmatch("?(lib|platform-)python*", last_name(path), FNM_EXTMATCH);
}

static struct python *find_python(struct process *process)
{
    if (process->python || process->python_sought_at == process->next_reading)
        return process->python;
    /* The program's own file comes first, and may have the interpreter linked into it. */
    for (size_t i = process->python_sought_at ? 1 : 0; i < process->mapping_count; i++) {
        struct python_layout layout;
        if (i && !is_named_python(process->mappings[i].path))
            continue;
        const struct mapping *mapping = process_mapping(process, process->mappings[i].start);
        if (!mapping || !mapping->module || !python_layout_find(&layout, process, mapping))
            continue;
        struct python *python = process->python = must_allocate(sizeof *python);
        python->layout = layout;
        python->host = mapping->module;
        python->is_embedded = !is_named_python(mapping->path);
        module_init_unfiled(&python->places);
        python->places.python = python;
        python_code_init(&python->code);
        break;
    }
    process->python_sought_at = process->next_reading;
    return process->python;
}

/* Programs such as LAMMPS are linked with an interpreter that most of their runs never start. */
static bool has_started(struct python *python, const struct process *process)
{
    if (python->has_started || now() < python->next_start_check)
        return python->has_started;
    uint64_t interpreter = 1;
    if (python->layout.minor)
        process_read(process, process->pid, python->layout.first_interpreter, &interpreter,
                     sizeof interpreter);
    python->next_start_check = now() + SECOND / 4;
    return python->has_started = interpreter != 0;
}

struct python *python_of(struct process *process)
{
    struct python *python = find_python(process);
    return python && has_started(python, process) ? python : NULL;
}

/* 0 where it cannot be read. */
static uint64_t word_at(const struct process *process, uint64_t address)
{
    uint64_t word = 0;
    process_read(process, process->pid, address, &word, sizeof word);
    return word;
}

static pid_t own_tid(pid_t pid, pid_t tid)
{
    char status[8192];
    char *line =
        thread_file(pid, tid, "status", status, sizeof status) ? strstr(status, "\nNSpid:") : NULL;
    if (!line)
        return tid;
    /* The innermost namespace comes last. */
    for (line += strlen("\nNSpid:"); *line == '\t';)
        tid = (pid_t)strtol(line + 1, &line, 10);
    return tid;
}

/* 0 unless `state` is that thread's. */
static uint64_t innermost_frame(const struct process *process, uint64_t state, pid_t tid)
{
    const struct python_layout *layout = &process->python->layout;
    uint64_t id = word_at(process, state + layout->thread.id);
    if ((pid_t)(layout->minor < 11 ? word_at(process, id + PTHREAD_TID) : id) != tid)
        return 0;
    uint64_t frame = word_at(process, state + layout->thread.frame);
    /* These two go through a record on the C stack. */
    if (layout->minor == 11 || layout->minor == 12)
        frame = word_at(process, frame + (layout->minor == 11 ? 8 : 0));
    return frame;
}

static uint64_t find_frame(const struct process *process, pid_t tid)
{
    const struct python_layout *layout = &process->python->layout;
    struct python_thread *thread = &process->python->threads[tid % KNOWN_PYTHON_THREADS];
    if (thread->tid != tid)
        *thread = (struct python_thread){tid, own_tid(process->pid, tid), 0};
    uint64_t frame = thread->state ? innermost_frame(process, thread->state, thread->own_tid) : 0;
    if (frame)
        return frame;
    int budget = MAX_THREADS + MAX_INTERPRETERS;
    for (uint64_t interpreter = word_at(process, layout->first_interpreter);
         interpreter && budget-- > 0;
         interpreter = word_at(process, interpreter + layout->interpreter.next)) {
        for (thread->state = word_at(process, interpreter + layout->interpreter.first_thread);
             thread->state && budget-- > 0;
             thread->state = word_at(process, thread->state + layout->thread.next)) {
            frame = innermost_frame(process, thread->state, thread->own_tid);
            if (frame)
                return frame;
        }
    }
    return 0;
}

/* An object at the end of a mapping may be shorter than the copy. */
static bool copy_object(unsigned char *object, const struct process *process, uint64_t address)
{
    memset(object, 0, PYTHON_OBJECT_BYTES);
    return process_read(process, process->pid, address, object, PYTHON_OBJECT_BYTES) > 0;
}

static struct python_instruction *instruction_of(const struct process *process,
                                                 const unsigned char *frame)
{
    const struct python_layout *layout = &process->python->layout;
    unsigned char code[PYTHON_OBJECT_BYTES];
    uint64_t address = python_word(frame, layout->frame.code) & ~(uint64_t)TAG_BITS;
    if (!copy_object(code, process, address) ||
        python_word(code, layout->header_bytes - 8) != layout->code_type)
        return NULL;
    uint64_t instruction = python_word(frame, layout->frame.instruction);
    uint64_t bytecode = address + layout->code.bytecode;
    uint32_t copy = layout->code.copies ? python_word(frame, layout->frame.copy_index) : 0;
    if (copy)
        bytecode = word_at(process, python_word(code, layout->code.copies) + 8 + 8ULL * copy);
    int64_t offset = layout->minor >= 11 ? (int32_t)(instruction - bytecode)
                                         : (int32_t)instruction * (layout->minor == 10 ? 2L : 1L);
    return python_code_find(&process->python->code, layout, process, code, offset);
}

static bool read_once(struct python_stack *stack, const struct process *process, pid_t tid)
{
    const struct python_layout *layout = &process->python->layout;
    uint64_t address = layout->minor ? find_frame(process, tid) : 0;
    stack->count = 0;
    for (int left = 3 * MAX_PYTHON_FRAMES; address && left && stack->count < MAX_PYTHON_FRAMES;
         left--) {
        unsigned char frame[PYTHON_OBJECT_BYTES];
        if (!copy_object(frame, process, address))
            return false;
        address = python_word(frame, layout->frame.previous);
        /* 3.11 has a flag in the owner's place, and before it every frame is called from C. */
        unsigned owner = frame[layout->frame.owner];
        bool is_entry =
            layout->minor < 11 || (layout->minor == 11 ? owner : owner >= FIRST_SHIM_OWNER);
        if (layout->minor < 12 || !is_entry) {
            struct python_instruction *instruction = instruction_of(process, frame);
            if (!instruction)
                return false;
            if (instruction->first_line)
                stack->frames[stack->count++] = (struct python_frame){instruction, false};
        }
        if (is_entry && stack->count)
            stack->frames[stack->count - 1].is_entry = true;
    }
    stack->is_whole = !address;
    if (!stack->count)
        return false;
    /* A frame that returned or yielded while it was being read leaves a chain that just ends. */
    const struct python_frame *outermost = &stack->frames[stack->count - 1];
    return !stack->is_whole || (outermost->is_entry && !outermost->instruction->can_yield);
}

bool python_read(struct python_stack *stack, struct process *process, pid_t tid)
{
    /* Giving up at once would undercount the code that makes the most calls. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (read_once(stack, process, tid)) {
            process->python->has_worked = true;
            return true;
        }
    }
    return false;
}

const struct python_place *python_place(const struct module *module, uint64_t offset)
{
    return &module->python->code.places[offset];
}

bool python_is_unreadable(const struct process *process)
{
    return process->python && process->python->has_failed && !process->python->has_worked;
}

void python_announce(const struct module *module)
{
    struct python *python = module ? module->python : NULL;
    while (python && python->announced + 1 < python->code.place_count) {
        const struct python_place *place = &python->code.places[++python->announced];
        channel_print("python\t%" PRIu64 "\t%" PRIu32 "\t%d", python->places.number,
                      python->announced, place->line);
        channel_text(place->function);
        channel_text(place->file);
        channel_end_line();
    }
}

void python_release(struct python *python)
{
    if (!python)
        return;
    if (python->announced) {
        channel_print("forget\t%" PRIu64, python->places.number);
        channel_end_line();
    }
    python_code_deinit(&python->code);
    free(python);
}
