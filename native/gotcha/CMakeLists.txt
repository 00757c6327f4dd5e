# Linked into each library that needs it, with hidden symbols, so that the copies stay apart.
add_library(mpitrace_interpose OBJECT
  arch_${CMAKE_SYSTEM_PROCESSOR}.S chains.c dl_hooks.c image.c interpose.c loader.c objects.c
  references.c stub.c)
set_target_properties(mpitrace_interpose PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(mpitrace_interpose PUBLIC .)
target_link_libraries(mpitrace_interpose PUBLIC ${CMAKE_DL_LIBS})

add_library(gotcha SHARED binding.c filter.c gotcha.c main.c)
target_link_libraries(gotcha PRIVATE mpitrace_interpose mpitrace_hooks)
# Bound at load, so that no call through a trampoline enters the loader.
target_link_options(gotcha PRIVATE LINKER:-z,now LINKER:-z,relro LINKER:-z,nodelete)
# The file is named by its soname, with no chain of links.
set_target_properties(gotcha PROPERTIES SUFFIX .so.2)

# GOTCHA 1.0.8 gives its package the version of its shared library, and clients ask for that.
set(gotcha_version 2.4.2)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(gotcha-config-version.cmake
  VERSION ${gotcha_version} COMPATIBILITY AnyNewerVersion)
configure_file(package/gotcha.pc.in gotcha.pc @ONLY)

install(TARGETS gotcha LIBRARY DESTINATION lib COMPONENT gotcha)
install(FILES package/libgotcha.so.ld DESTINATION lib RENAME libgotcha.so COMPONENT gotcha)
install(DIRECTORY ../include/ DESTINATION include COMPONENT gotcha)
install(FILES package/gotcha-config.cmake "${CMAKE_CURRENT_BINARY_DIR}/gotcha-config-version.cmake"
  DESTINATION lib/cmake/gotcha COMPONENT gotcha)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gotcha.pc" DESTINATION lib/pkgconfig COMPONENT gotcha)
