module solver
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
contains
  subroutine exchange()
    integer :: error
    call MPI_Barrier(MPI_COMM_WORLD, error) ! the site
  end subroutine
end module

program stuck
  use solver
  integer :: error, rank
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call pause_at("ready")
  if (rank == 0) call pause_at("stuck")
  call exchange()
  call MPI_Finalize(error)
end program
