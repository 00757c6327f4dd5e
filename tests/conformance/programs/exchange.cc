// Built by mpicxx, which links Open MPI's C++ bindings and the C++ runtime into the program.
#include <iostream>

#include "exchange.c"
