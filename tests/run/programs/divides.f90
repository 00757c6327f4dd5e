! Divides by zero, which gfortran's own handler reports.
program divides
  use iso_c_binding
  interface
    integer(c_int) function init(argc, argv) bind(c, name="MPI_Init")
      import
      type(c_ptr), value :: argc, argv
    end function
  end interface
  real, volatile :: zero

  zero = init(c_null_ptr, c_null_ptr)
  print *, "dividing"
  zero = 1 / zero
end program
