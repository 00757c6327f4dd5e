if(NOT TARGET mpitrace-recorder)
  return()
endif()

add_executable(mpitrace-trace-writer spool.c writer.c)
target_include_directories(mpitrace-trace-writer PRIVATE ../record ../recorder)
install(TARGETS mpitrace-trace-writer DESTINATION libexec)
