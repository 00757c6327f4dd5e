/* linux/kconfig.h, which BCC includes first, has the fixed-width types. */
