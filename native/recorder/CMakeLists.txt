add_executable(mpitrace-gate gate.c gate_main.c)
install(TARGETS mpitrace-gate DESTINATION libexec)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(STATUS "Leaving out the recorder, which has no trampoline for ${CMAKE_SYSTEM_PROCESSOR}")
  return()
endif()

include(launcher_variables.cmake)
set(flight_steps flight/awaited.c flight/channels.c flight/durations.c flight/log.c
  flight/objects.c flight/returns.c)
add_library(mpitrace_recording OBJECT
  calls.c clock.c detach.c hooks.c identity.c modules.c samples.c saving.c shm.c sites.c system.c
  table.c trace.c trace_start.c trampoline.S ending/failures.c flight/plan.c ${flight_steps}
  messages/any_call.c messages/groups.c messages/library.c messages/reader.c messages/requests.c
  pauses.c polls.c messages/signatures.c messages/sizes.c messages/traffic.c messages/fast_path.c)
set_target_properties(mpitrace_recording PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(mpitrace_recording PUBLIC . ../record "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(mpitrace_recording PUBLIC -pthread)
# The trampoline saves no vector register, so nothing on its path may use one, not even memcpy.
set_source_files_properties(calls.c polls.c trace.c ${flight_steps} PROPERTIES COMPILE_OPTIONS
  "-O2;-mgeneral-regs-only;-fno-builtin;-fno-stack-protector;-fasynchronous-unwind-tables")

add_library(mpitrace-recorder SHARED container.c gate.c preload.c python_exception.c stubs.S
  ending/signals.c ending/wrappers.c)
set_source_files_properties(ending/wrappers.c PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(mpitrace-recorder PRIVATE mpitrace_recording mpitrace_interpose)
target_link_options(mpitrace-recorder PRIVATE "LINKER:-z,now,-z,nodelete,-z,defs")

add_library(mpitrace-linked STATIC linked.c)
set_target_properties(mpitrace-linked PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(mpitrace-linked PRIVATE mpitrace_recording)

add_library(mpitrace-counter MODULE counter.c)

install(TARGETS mpitrace-recorder mpitrace-linked DESTINATION lib)
install(TARGETS mpitrace-counter DESTINATION libexec)
# `mpitrace link` assembles a program's stubs from these.
install(FILES arch.h aarch64.h x86_64.h DESTINATION share/recorder)
install(FILES open-mpi.tune DESTINATION share/recorder)
