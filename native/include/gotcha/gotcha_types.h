#ifndef GOTCHA_TYPES_H
#define GOTCHA_TYPES_H

/* Stays valid for the life of the process. */
typedef void *gotcha_wrappee_handle_t;

typedef struct gotcha_binding_t {
    const char *name;
    void *wrapper_pointer;
    gotcha_wrappee_handle_t *function_handle; /* is set before the wrapper can be called */
} gotcha_binding_t;

typedef enum gotcha_error_t {
    GOTCHA_SUCCESS = 0,
    GOTCHA_FUNCTION_NOT_FOUND,
    GOTCHA_INTERNAL,
    GOTCHA_INVALID_TOOL
} gotcha_error_t;

#endif
