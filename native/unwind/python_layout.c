#include "python_layout.h"

#include <string.h>

enum { OLDEST = 9, FIRST_TO_PUBLISH = 13, NEWEST = 15, PUBLISHED_WORDS = 64 };

/* From each version's headers. They are the same on x86-64 and AArch64. */
static const struct python_layout fixed[] = {
    {9, 16, 32, 0, {0, 8}, {8, 24, 176}, {24, 32, 104, 0, 0}, {104, 112, 120, 40, 0, 0}, 0},
    {10, 16, 32, 0, {0, 8}, {8, 24, 176}, {24, 32, 96, 0, 0}, {104, 112, 120, 40, 0, 0}, 0},
    {11, 16, 40, 0, {0, 16}, {8, 56, 160}, {48, 32, 56, 68, 0}, {112, 128, 136, 72, 184, 0}, 0},
    {12, 16, 40, 0, {0, 72}, {8, 56, 144}, {8, 0, 56, 70, 0}, {112, 128, 136, 68, 192, 0}, 0},
};

/* Later versions begin _PyRuntime with their offsets. These are indexes of words in that list. */
static const struct published {
    unsigned thread, thread_id, frame, code, object;
} published[] = {{19, 25, 28, 34, 44}, {22, 28, 31, 39, 50}, {22, 31, 39, 47, 58}};

enum symbol { EVALUATE, RUNTIME, CODE_TYPE, VERSION, SINCE_3_9, SINCE_3_10, SYMBOLS };
static const char *const names[SYMBOLS] = {
    "_PyEval_EvalFrameDefault", "_PyRuntime", "PyCode_Type", "Py_Version",
    "PyModule_AddType",         "PyIter_Send"};

static void find_symbols(Elf *elf, uint64_t *addresses)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
            continue;
        Elf_Data *table = elf_getdata(section, NULL);
        for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (!name || symbol.st_shndx == SHN_UNDEF || (*name != 'P' && *name != '_'))
                continue;
            for (int each = 0; each < SYMBOLS; each++)
                if (!strcmp(name, names[each]))
                    addresses[each] = symbol.st_value;
        }
    }
}

static bool read_published(struct python_layout *layout, const struct process *process,
                           uint64_t runtime, int minor)
{
    uint64_t words[PUBLISHED_WORDS];
    if (process_read(process, process->pid, runtime, words, sizeof words) != sizeof words ||
        memcmp(words, "xdebugpy", sizeof *words) != 0)
        return false;
    const struct published *at = &published[minor - FIRST_TO_PUBLISH];
    const uint64_t *frame = words + at->frame;
    const uint64_t *code = words + at->code;
    bool has_copies = words[2] && minor > FIRST_TO_PUBLISH;
    *layout = (struct python_layout){
        .minor = minor,
        .first_interpreter = words[5],
        .header_bytes = (unsigned)words[at->object],
        .interpreter = {words[8], words[9]},
        .thread = {words[at->thread + 2], words[at->thread + 4], words[at->thread_id]},
        .frame = {frame[1], frame[2], frame[3], frame[5], has_copies ? frame[7] : 0},
        .code = {code[1], code[3], code[4], code[5], code[9], has_copies ? code[10] : 0},
    };
    const uint64_t inner[] = {layout->frame.previous,    layout->frame.code,
                              layout->frame.instruction, layout->frame.owner,
                              layout->frame.copy_index,  layout->code.file,
                              layout->code.name,         layout->code.lines,
                              layout->code.first_line,   layout->code.copies};
    for (size_t i = 0; i < sizeof inner / sizeof *inner; i++)
        if (inner[i] > PYTHON_OBJECT_BYTES - sizeof(uint64_t))
            return false;
    return layout->header_bytes == 16 || layout->header_bytes == 32;
}

bool python_layout_find(struct python_layout *layout, const struct process *process,
                        const struct mapping *mapping)
{
    uint64_t symbols[SYMBOLS] = {0};
    uint64_t evaluate;
    find_symbols(mapping->module->elf, symbols);
    if (!symbols[EVALUATE] || !elf_offset_of(mapping->module->elf, symbols[EVALUATE], &evaluate) ||
        evaluate - mapping->offset >= mapping->end - mapping->start)
        return false;
    uint64_t bias = mapping->start + (evaluate - mapping->offset) - symbols[EVALUATE];

    int minor = symbols[SINCE_3_10] ? 10 : symbols[SINCE_3_9] ? 9 : 0;
    if (symbols[VERSION]) {
        uint32_t version = 0;
        process_read(process, process->pid, bias + symbols[VERSION], &version, sizeof version);
        minor = (int)(version >> 16) - 0x300;
    }
    if (minor >= OLDEST && minor < FIRST_TO_PUBLISH)
        *layout = fixed[minor - OLDEST];
    else if (minor < OLDEST || minor > NEWEST ||
             !read_published(layout, process, bias + symbols[RUNTIME], minor))
        *layout = (struct python_layout){0};
    layout->first_interpreter += bias + symbols[RUNTIME];
    layout->code_type = bias + symbols[CODE_TYPE];
    layout->evaluate = evaluate;
    return true;
}
