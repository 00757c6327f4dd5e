# Makes every target that follows run under glibc 2.28 (RHEL 8), however new the build machine's is.
# A rank loads the recorder, and starts its helpers, with the C library of its own node or container.

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  return()
endif()
execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=libc.so.6
  OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND "${CMAKE_NM}" --dynamic --defined-only "${libc}" OUTPUT_VARIABLE exports)
if(NOT exports MATCHES "\n[0-9a-f]+ T __libc_start_main@@GLIBC_2\\.34\n")
  return()
endif()
set(old_version "GLIBC_2\\.([0-9]|1[0-9]|2[0-8])(\\.[0-9]+)?")

# glibc 2.34 moved these libraries into libc, under new versions. Asking libc for the old versions
# is not enough: before 2.30, the loader insists on the file that the linker saw. So we link against
# an empty stand-in for each library, which is not installed.
function(stand_in soname pattern)
  string(REGEX MATCHALL " (${pattern})[a-z0-9_]*@@GLIBC_2\\.3[0-9]" renewed "${exports}")
  set(source "")
  set(versions "")
  foreach(function IN LISTS renewed)
    string(REGEX REPLACE "^ |@.*" "" function "${function}")
    string(REGEX MATCHALL " ${function}@${old_version}\n" older "${exports}")
    if(older)
      list(SORT older COMPARE NATURAL)
      list(GET older -1 version)
      string(REGEX REPLACE ".*@|\n" "" version "${version}")
      string(APPEND source
        ".globl ${function}\n.type ${function}, %function\n${function}: nop\n")
      list(APPEND versions ${version})
      string(APPEND functions_${version} " ${function};")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES versions)
  set(script "")
  foreach(version IN LISTS versions)
    string(APPEND script "${version} {${functions_${version}} };\n")
  endforeach()

  set(stem "${CMAKE_BINARY_DIR}/glibc/${soname}")
  file(WRITE "${stem}.s" "${source}.section .note.GNU-stack, \"\", %progbits\n")
  file(WRITE "${stem}.map" "${script}")
  execute_process(RESULT_VARIABLE failure COMMAND "${CMAKE_C_COMPILER}" -shared -nostdlib
    "-Wl,-soname,${soname}" "-Wl,--version-script=${stem}.map" "${stem}.s" -o "${stem}.so")
  if(failure)
    message(FATAL_ERROR "Cannot link the stand-in for ${soname}.")
  endif()
  set(stand_ins "${stand_ins} \"${stem}.so\"" PARENT_SCOPE)
endfunction()

stand_in(libdl.so.2 "dl")
stand_in(libpthread.so.0 "_*pthread_|sem_|thrd_|mtx_|cnd_|tss_|call_once")
stand_in(librt.so.1 "shm_|timer_|mq_|aio_")

# What an old glibc has under no version at all.
string(REGEX MATCH " __libc_start_main@(${old_version})\n" _ "${exports}")
add_library(glibc_baseline STATIC
  native/glibc/numbers.c native/glibc/random.c native/glibc/start.c native/glibc/stat.c)
target_compile_definitions(glibc_baseline PRIVATE "FIRST_VERSION=\"${CMAKE_MATCH_1}\"")
set_target_properties(glibc_baseline PROPERTIES POSITION_INDEPENDENT_CODE ON)
link_libraries(glibc_baseline)
add_link_options(LINKER:--wrap=__libc_start_main)

# These end each link line, just before libc, and so serve other projects' static libraries too.
string(APPEND CMAKE_C_STANDARD_LIBRARIES
  " \"${CMAKE_BINARY_DIR}/libglibc_baseline.a\" -Wl,--as-needed${stand_ins}")
