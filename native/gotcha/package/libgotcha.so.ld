/* A linker script, because a wheel cannot hold a symbolic link. */
INPUT(libgotcha.so.2)
