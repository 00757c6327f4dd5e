! The rank that the argument names, if there is one, takes longer over each step.
program steps
  use mpi
  implicit none
  integer :: rank, slow, step, error
  character(8) :: argument
  interface
    subroutine usleep(microseconds) bind(c)
      integer, value :: microseconds
    end subroutine
  end interface
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call get_command_argument(1, argument)
  read (argument, *) slow
  do step = 1, 1000
    call usleep(merge(10000, 250000, slow >= 0 .and. rank /= slow))
    call MPI_Barrier(MPI_COMM_WORLD, error)
    if (rank == 0 .and. step == 1) print '(a)', 'running'
    flush (6)
  end do
  call MPI_Finalize(error)
end program
