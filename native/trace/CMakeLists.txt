if(NOT TARGET mpitrace-recorder)
  return()
endif()

add_executable(mpitrace-trace-writer spool.c writer.c)
target_link_libraries(mpitrace-trace-writer PRIVATE mpitrace_helper)
install(TARGETS mpitrace-trace-writer DESTINATION libexec)
