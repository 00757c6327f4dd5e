/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An audit hook is told of an uncaught exception before sys.excepthook is. Unlike that, or an
 * atexit function, it is invisible to the program, which cannot replace it or hang ahead of it.
 */
#include "python_exception.h"

#include "sites.h"
#include "table.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

typedef struct python_object *object;

/* These have been the same since Python 3.8. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(int, Py_IsInitialized, (void))                                                               \
    X(int, Py_AddPendingCall, (int (*)(void *), void *))                                           \
    X(int, PySys_AddAuditHook, (int (*)(const char *, object, void *), void *))                    \
    X(object, PyEval_GetFrame, (void))                                                             \
    X(object, PyTuple_GetItem, (object, ssize_t))                                                  \
    X(object, PyObject_GetAttrString, (object, const char *))                                      \
    X(object, PyObject_Str, (object))                                                              \
    X(object, PyUnicode_AsEncodedString, (object, const char *, const char *))                     \
    X(char *, PyBytes_AsString, (object))                                                          \
    X(long, PyLong_AsLong, (object))                                                               \
    X(void, Py_DecRef, (object))                                                                   \
    X(void, PyErr_Clear, (void))

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration */
#define MEMBER(result, name, parameters) result(*name) parameters;
    PYTHON_FUNCTIONS(MEMBER)
} python;
static const struct interpose_object *interpreter;

void mpitrace_python_loaded(const struct interpose_object *loaded)
{
    bool is_whole = !interpreter;
#define FIND(result, name, parameters)                                                             \
    is_whole = is_whole && (*(void **)&python.name = interpose_definition(loaded, #name));
    PYTHON_FUNCTIONS(FIND)
    if (is_whole)
        interpreter = loaded;
}

void mpitrace_python_unloaded(const struct interpose_object *unloaded)
{
    if (unloaded == interpreter)
        interpreter = NULL;
}

/* Follows a list of names that ends in NULL. A new reference, or NULL. */
static object attribute(object owner, const char *const *names)
{
    object value = owner;
    for (const char *const *name = names; value && *name; name++) {
        object inner = python.PyObject_GetAttrString(value, *name);
        if (name != names)
            python.Py_DecRef(value);
        value = inner;
    }
    python.PyErr_Clear();
    return value;
}

#define ATTRIBUTE(owner, ...) attribute(owner, (const char *const[]){__VA_ARGS__, NULL})

/* Leaves the text empty if there is none. Of a long path it keeps the end. */
static void copy_text(void *text, size_t room, object value, bool is_path)
{
    object string = value ? python.PyObject_Str(value) : NULL;
    object bytes =
        string ? python.PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace") : NULL;
    const char *whole = bytes ? python.PyBytes_AsString(bytes) : "";
    size_t length = strlen(whole);
    snprintf(text, room, "%s", whole + (is_path && length >= room ? length - room + 1 : 0));
    python.PyErr_Clear();
    python.Py_DecRef(bytes);
    python.Py_DecRef(string);
}

/* Gives up the reference to `value`. */
static void move_text(void *text, size_t room, object value, bool is_path)
{
    copy_text(text, room, value, is_path);
    python.Py_DecRef(value);
}

/* Keeps the innermost, of which a traceback has the last. */
static void copy_frames(struct mpitrace_exception *exception, object traceback)
{
    enum { MAX_DEPTH = 1 << 16 };
    object entry = traceback;
    for (object line; exception->depth < MAX_DEPTH && (line = ATTRIBUTE(entry, "tb_lineno"));) {
        struct mpitrace_python_place *frame =
            &exception->frames[exception->depth++ % MPITRACE_EXCEPTION_FRAMES];
        frame->line = (uint64_t)python.PyLong_AsLong(line);
        python.PyErr_Clear();
        python.Py_DecRef(line);
        move_text(frame->function, sizeof frame->function,
                  ATTRIBUTE(entry, "tb_frame", "f_code", "co_qualname"), false);
        if (!frame->function[0])
            move_text(frame->function, sizeof frame->function,
                      ATTRIBUTE(entry, "tb_frame", "f_code", "co_name"), false);
        move_text(frame->file, sizeof frame->file,
                  ATTRIBUTE(entry, "tb_frame", "f_code", "co_filename"), true);
        /* The entry before it keeps it alive. */
        entry = ATTRIBUTE(entry, "tb_next");
        python.Py_DecRef(entry);
    }
}

/* Taking an exception's text runs its __str__ once more than the job would have. */
static bool may_print(object type)
{
    char names[1024];
    move_text(names, sizeof names, ATTRIBUTE(type, "__str__", "__code__", "co_names"), false);
    return strstr(names, "'print'") || strstr(names, "'write'");
}

static void append(void *exception)
{
    mpitrace_append(EXCEPTIONS, exception);
}

static int audit(const char *event, object arguments, void *unused)
{
    static struct mpitrace_exception exception;
    (void)unused;
    /* With a frame, an extension is printing an error that the program will outlive. */
    if (*event != 's' || strcmp(event, "sys.excepthook") != 0 || !mpitrace_table ||
        python.PyEval_GetFrame())
        return 0;
    int saved_errno = errno;
    object type = python.PyTuple_GetItem(arguments, 1);
    memset(&exception, 0, sizeof exception);
    move_text(exception.type, sizeof exception.type, ATTRIBUTE(type, "__qualname__"), false);
    if (!may_print(type))
        copy_text(exception.text, sizeof exception.text, python.PyTuple_GetItem(arguments, 2),
                  false);
    copy_frames(&exception, python.PyTuple_GetItem(arguments, 3));
    mpitrace_exclusively(append, &exception);
    errno = saved_errno;
    return 0;
}

static int add_hook(void *unused)
{
    if (python.PySys_AddAuditHook(audit, unused) != 0)
        python.PyErr_Clear();
    return 0;
}

void mpitrace_watch_python(void)
{
    static bool is_watching;
    if (interpreter && python.Py_IsInitialized() &&
        !__atomic_exchange_n(&is_watching, true, __ATOMIC_RELAXED))
        python.Py_AddPendingCall(add_hook, NULL);
}
