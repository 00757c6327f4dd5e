"""Makes MPI programs from correct patterns, plants one fault in each, and judges the verdicts."""
