! Pauses the profile for 13 of its 20 barriers.
program phases
#if defined(USE_MPI_F08)
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer :: i, error

  call MPI_Init(error)
  call pause_at('ready')
  call MPI_Pcontrol(0)
  do i = 1, 20
    if (i == 14) call MPI_Pcontrol(1)
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
