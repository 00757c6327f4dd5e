! Two phases reach MPI through one wrapper, in the binding that MPIF_H, USE_MPI or USE_MPI_F08
! chooses. Rank 0 waits for rank 1, three times as long in radiation as in dynamics.
module physics
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer :: rank, error
  real(8), volatile :: sink
contains
  subroutine global_sum(value)
    real(8) :: value, total
    call MPI_Allreduce(value, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    sink = total
  end subroutine

  subroutine compute(milliseconds)
    integer :: milliseconds, i
    integer(8) :: started, now, rate
    real(8) :: chance
    call random_number(chance)
    call system_clock(started, rate)
    now = started
    do while (now - started < rank * milliseconds * (0.5 + chance) * rate / 1000)
      do i = 1, 1000
        sink = sink + i
      end do
      call system_clock(now)
    end do
  end subroutine

  subroutine dynamics()
    call compute(5)
    call global_sum(1d0)
  end subroutine

  ! Its automatic array puts a megabyte between it and its caller.
  subroutine radiation(bands)
    integer :: bands
    real(8), volatile :: flux(bands)
    flux = 1
    call compute(15)
    call global_sum(flux(1))
  end subroutine
end module

program model
  use physics
  implicit none
  integer :: step

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call pause_at('ready')
  do step = 1, 50
    call dynamics()
    call radiation(131072 + step)
  end do
  call pause_at('done')
  call MPI_Finalize(error)
end program
