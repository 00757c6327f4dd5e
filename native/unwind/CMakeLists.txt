include(elfutils.cmake)
find_package(Threads REQUIRED)

add_library(unwind_common STATIC channel.c confine.c elf_file.c mapped_file.c owner.c)
target_include_directories(unwind_common SYSTEM PUBLIC "${LIBDW_INCLUDE_DIR}")
target_link_libraries(unwind_common PUBLIC elfutils Threads::Threads)

add_executable(mpitrace-symbols symbols_main.c call_scan.c debug_file.c scopes.c source.c)
# The C++ runtime is there for its demangler alone, so no C++ compiler is needed.
target_link_libraries(mpitrace-symbols PRIVATE unwind_common -l:libstdc++.so.6)

add_library(unwind_walk STATIC
  awake.c faults.c link.c machine.c module.c mpi_names.c pause.c peek.c process.c python.c
  python_code.c python_layout.c ring.c rule.c tally.c walk.c weave.c)
target_link_libraries(unwind_walk PUBLIC unwind_common)

add_executable(mpitrace-stacks stacks_main.c call_frames.c sampler.c snapshot.c watch.c)
target_link_libraries(mpitrace-stacks PRIVATE unwind_walk)

add_executable(mpitrace-as-owner as_owner_main.c)
target_link_libraries(mpitrace-as-owner PRIVATE unwind_common)

add_executable(mpitrace-copy-file copy_file_main.c)
target_link_libraries(mpitrace-copy-file PRIVATE unwind_common)

install(TARGETS mpitrace-symbols mpitrace-stacks mpitrace-as-owner mpitrace-copy-file
  DESTINATION libexec)
