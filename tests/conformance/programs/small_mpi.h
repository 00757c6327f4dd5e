/* A few MPI functions, for library layouts that none of the real MPIs has. */
int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);
int MPI_Barrier(int comm);
int PMPI_Init(int *argc, char ***argv);
int PMPI_Finalize(void);
int PMPI_Barrier(int comm);

/* In no standard. Each returns its argument plus one. */
int MPI_Teleport(int value);
int MPIX_Levitate(int value);

/* Data, whose bytes are 1 to 8. */
extern const unsigned char MPI_Lookup_table[8];
