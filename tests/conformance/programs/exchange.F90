! exchange.c through the binding that MPIF_H, USE_MPI or USE_MPI_F08 chooses.
program exchange
#if defined(USE_MPI_F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
#elif defined(USE_MPI)
  use mpi
  implicit none
  integer :: requests(2)
#else
  implicit none
  include 'mpif.h'
  integer :: requests(2)
#endif
  integer :: rank, i, error
  integer, asynchronous :: out = 1, in = 0

  call MPI_Init(error)
  call pause_at('ready')
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do i = 1, 31
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  do i = 1, 23
    call MPI_Allreduce(out, in, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  do i = 1, 1009
    if (rank == 0) then
      call MPI_Send(out, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
    else
      call MPI_Recv(out, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    end if
  end do
  do i = 1, 7
    call MPI_Irecv(out, 1, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(in, 1, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end do
  call MPI_Finalize(error)
  if (out /= 2) error stop
end program
