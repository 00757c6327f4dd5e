! Two phases reach MPI through one wrapper, and only `mix` is uneven.
module sums
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#else
  include 'mpif.h'
#endif
contains
  subroutine add_up(total)
    integer :: total, part, error
    part = total
    call MPI_Allreduce(part, total, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, error) ! add_up
  end subroutine
end module

module phases
  use sums
contains
  subroutine advect(total)
    integer :: total
    call add_up(total)
    total = total + 1
  end subroutine

  subroutine mix(rank, total)
    integer :: rank, total
    integer(8) :: start, clock, per_second
    call system_clock(start, per_second)
    clock = start
    do while (clock - start < rank * per_second / 20)
      call system_clock(clock)
    end do
    call add_up(total) ! mix
    total = total + 1
  end subroutine
end module

program ocean
  use phases
  integer :: rank, step, error, total = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call pause_at('ready')
  do step = 1, 23
    call advect(total)
    call mix(rank, total)
  end do
  call pause_at('done')
  call MPI_Finalize(error)
end program
