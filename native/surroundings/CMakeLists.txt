set(sources cgroups.c cpus.c files.c limits.c neighbours.c node.c rank.c text.c threads.c)
add_library(mpitrace_surroundings OBJECT ${sources})
set_target_properties(mpitrace_surroundings PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(mpitrace_surroundings PUBLIC . ../record)
target_link_libraries(mpitrace_surroundings PUBLIC -pthread)

add_library(mpitrace-surroundings MODULE)
target_link_libraries(mpitrace-surroundings PRIVATE mpitrace_surroundings)
install(TARGETS mpitrace-surroundings DESTINATION libexec)
