add_library(mpitrace-components MODULE library.c)
install(TARGETS mpitrace-components DESTINATION libexec)
