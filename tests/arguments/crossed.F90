! Rank 0 of 2 waits for tag 6 and rank 1 for a broadcast, both on a communicator in reverse order.
program crossed
#ifdef F08
    use mpi_f08
    implicit none
    type(MPI_Comm) :: reversed
    type(MPI_Request) :: requests(1)
#else
    use mpi
    implicit none
    integer :: reversed, requests(1)
#endif
    integer :: rank, error, numbers(4)

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
    call pause_at('ready')
    if (rank == 0) then
        call MPI_Irecv(numbers, 4, MPI_INTEGER, 0, 6, reversed, requests(1), error)
        call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error)
    else
        call MPI_Bcast(numbers, 4, MPI_INTEGER, 1, reversed, error)
    end if
    call MPI_Finalize(error)
end program
