if(NOT TARGET mpitrace-recorder)
  return()
endif()

add_executable(mpitrace-sampler
  calls.c failures.c main.c outside.c pace.c phases.c rank.c standstill.c store.c trail.c)
target_include_directories(mpitrace-sampler PRIVATE ../unwind)
target_link_libraries(mpitrace-sampler PRIVATE mpitrace_helper unwind_walk)
# A rank's container may have no libdw.
set_target_properties(mpitrace-sampler PROPERTIES CONTAINS_ELFUTILS ON)
install(TARGETS mpitrace-sampler DESTINATION libexec)
