"""An MPI library's communicators, requests and queues, read from the memory of a running rank."""
