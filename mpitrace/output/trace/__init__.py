"""The forms of `mpitrace trace`, which are written a piece at a time."""
