/* The release of GOTCHA whose interface this library provides. */
#ifndef GOTCHA_CONFIG_H
#define GOTCHA_CONFIG_H

#define GOTCHA_GET_VERSION(major, minor, patch) (100000 * (major) + 100 * (minor) + (patch))

#define GOTCHA_VERSION_MAJOR 1
#define GOTCHA_VERSION_MINOR 0
#define GOTCHA_VERSION_PATCH 8
#define GOTCHA_VERSION                                                                             \
    GOTCHA_GET_VERSION(GOTCHA_VERSION_MAJOR, GOTCHA_VERSION_MINOR, GOTCHA_VERSION_PATCH)

#endif
