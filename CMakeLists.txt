cmake_minimum_required(VERSION 3.18)
project(mpitrace LANGUAGES C ASM)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra>")
include(native/glibc/baseline.cmake)

# BCC compiles the BPF programs on the node, so they ship as source.
install(DIRECTORY bpf DESTINATION share)
install(DIRECTORY native/record DESTINATION share)
# `mpitrace demo` compiles it with the node's own mpicc.
install(FILES examples/imbalanced.c DESTINATION share/demo)

file(GLOB components CONFIGURE_DEPENDS native/*/CMakeLists.txt)
foreach(component IN LISTS components)
  get_filename_component(folder "${component}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
