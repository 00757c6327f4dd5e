/* Only kernels before 5.0 check a program's version, and they are told theirs by a define. */
#define KERNEL_VERSION(major, minor, patch) (((major) << 16) + ((minor) << 8) + (patch))
