# `mpitrace demo` compiles it with the node's own mpicc.
install(FILES imbalanced.c DESTINATION share/demo)
