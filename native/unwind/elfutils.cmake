# The target `elfutils`. A program with the property CONTAINS_ELFUTILS gets static libraries, if the
# distribution has them. The others get the shared ones, and so the distribution's security fixes.
option(MPITRACE_RELEASE_WHEEL "Link every program with static elfutils" OFF)

find_path(LIBDW_INCLUDE_DIR elfutils/libdw.h)
find_library(LIBDW_LIBRARY dw)
find_library(LIBELF_LIBRARY elf)
if(NOT LIBDW_INCLUDE_DIR OR NOT LIBDW_LIBRARY OR NOT LIBELF_LIBRARY)
  message(FATAL_ERROR "mpitrace needs the development files of elfutils' libdw. Install libdw-dev "
                      "(Debian, Ubuntu), elfutils-devel (RHEL, Fedora) or libdw-devel (SUSE).")
endif()
set(shared "${LIBDW_LIBRARY}" "${LIBELF_LIBRARY}")

foreach(name IN ITEMS dw elf z zstd bz2 lzma)
  find_library(ARCHIVE_${name} lib${name}.a)
  if(ARCHIVE_${name})
    list(APPEND archives "${ARCHIVE_${name}}")
  endif()
endforeach()
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES ${archives} -pthread)
set(CMAKE_REQUIRED_INCLUDES "${LIBDW_INCLUDE_DIR}")
check_c_source_compiles("#include <elfutils/libdw.h>
  int main(void) { return !dwarf_begin(0, DWARF_C_READ); }" HAS_STATIC_ELFUTILS)
unset(CMAKE_REQUIRED_LIBRARIES)

add_library(elfutils INTERFACE)
if(MPITRACE_RELEASE_WHEEL)
  if(NOT HAS_STATIC_ELFUTILS)
    message(FATAL_ERROR "The release wheel needs libdw.a, as in Debian's libdw-dev.")
  endif()
  target_link_libraries(elfutils INTERFACE ${archives})
  install(FILES /usr/share/doc/libdw-dev/copyright /usr/share/common-licenses/GPL-3
    /usr/share/common-licenses/LGPL-3 DESTINATION share/licenses/elfutils)
  foreach(package IN ITEMS libbz2 liblzma zlib1g)
    install(FILES /usr/share/doc/${package}-dev/copyright DESTINATION share/licenses/${package})
  endforeach()
elseif(HAS_STATIC_ELFUTILS)
  set(contains "$<BOOL:$<TARGET_PROPERTY:CONTAINS_ELFUTILS>>")
  target_link_libraries(elfutils INTERFACE
    "$<${contains}:${archives}>" "$<$<NOT:${contains}>:${shared}>")
else()
  target_link_libraries(elfutils INTERFACE ${shared})
endif()
