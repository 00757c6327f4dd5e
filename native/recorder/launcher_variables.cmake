# Writes launcher_variables.h, which lists the variables that launchers.toml names.
set(launchers "${PROJECT_SOURCE_DIR}/mpitrace/target/launchers.toml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${launchers}")

# As C strings, those of the fields that match `fields`, in their order.
function(variables_of result fields)
  file(STRINGS "${launchers}" lines REGEX "^(${fields}) = ")
  string(REGEX MATCHALL "[$][{]?[A-Z][A-Za-z0-9_]*" names "${lines}")
  list(TRANSFORM names REPLACE "^[$][{]?(.+)" "\"\\1\"")
  list(REMOVE_DUPLICATES names)
  list(JOIN names ", " text)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

variables_of(every "[a-z_]+")
variables_of(of_launch "launch|secret")
variables_of(of_job "job_id")
file(CONFIGURE OUTPUT launcher_variables.h CONTENT [[
#define LAUNCHER_VARIABLES @every@
#define LAUNCH_NAME_VARIABLES @of_launch@
#define JOB_ID_VARIABLES @of_job@
]])
