# libgotcha alone, for builds with sanitizers or for another processor.
cmake_minimum_required(VERSION 3.18)
project(gotcha LANGUAGES C ASM)

set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_definitions(_GNU_SOURCE)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Werror>")
add_subdirectory(../../native/gotcha gotcha)
add_subdirectory(../../native/hooks hooks)
