add_library(mpitrace-calibrate MODULE calibrate.c)
install(TARGETS mpitrace-calibrate LIBRARY DESTINATION lib)
