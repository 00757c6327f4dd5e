if(NOT TARGET mpitrace-recorder)
  return()
endif()

add_library(mpitrace_helper OBJECT helper.c sections.c)
target_include_directories(mpitrace_helper PUBLIC . ../record ../recorder)

add_executable(mpitrace-saver
  copy.c hang_watch.c inspector.c memory.c news.c node_file.c outcome.c process_state.c progress.c
  sampler_link.c saved_jobs.c saver.c surroundings_link.c)
target_link_libraries(mpitrace-saver PRIVATE mpitrace_helper mpitrace_surroundings -pthread)
install(TARGETS mpitrace-saver DESTINATION libexec)
