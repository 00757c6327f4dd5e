"""Finding ranks, their jobs and their MPI libraries."""
