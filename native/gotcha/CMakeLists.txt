# Linked into each library that needs it, with hidden symbols, so that the copies stay apart.
add_library(mpitrace_interpose OBJECT
  arch_${CMAKE_SYSTEM_PROCESSOR}.S chains.c dl_hooks.c image.c interpose.c loader.c objects.c
  references.c stub.c)
set_target_properties(mpitrace_interpose PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(mpitrace_interpose PUBLIC .)
target_link_libraries(mpitrace_interpose PUBLIC ${CMAKE_DL_LIBS})
