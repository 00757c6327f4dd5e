"""The pipeline that carries a record of each call, for `mpitrace trace`."""
