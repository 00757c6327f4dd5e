! One rank skips a reduction.
program mismatch
  use mpi_f08
  implicit none
  integer :: rank, faulty
  character(8) :: argument
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call get_command_argument(1, argument)
  read (argument, *) faulty
  call MPI_Barrier(MPI_COMM_WORLD)
  if (rank == 0) print '(a)', 'running'
  flush (6)
  if (rank /= faulty) call MPI_Allreduce(rank, faulty, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Finalize()
end program
