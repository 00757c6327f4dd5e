"""Starts, signals and ends a job. No numpy here: its threads would take the job's signals."""
