# Part of libgotcha.
add_library(mpitrace_hooks OBJECT forward.c hook.c)
set_target_properties(mpitrace_hooks PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(mpitrace_hooks PUBLIC . ../include PRIVATE ../gotcha)
# Not every linker gives the PLT unwind information.
target_compile_options(mpitrace_hooks PUBLIC -fno-plt)
