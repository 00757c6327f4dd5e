get_filename_component(_gotcha_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(gotcha_INCLUDE_DIRS "${_gotcha_prefix}/include")
set(gotcha_LIBRARIES gotcha)

if(NOT TARGET gotcha)
  add_library(gotcha SHARED IMPORTED)
  set_target_properties(gotcha PROPERTIES
    IMPORTED_LOCATION "${_gotcha_prefix}/lib/libgotcha.so.2"
    IMPORTED_SONAME libgotcha.so.2
    INTERFACE_INCLUDE_DIRECTORIES "${gotcha_INCLUDE_DIRS}")
endif()
unset(_gotcha_prefix)
