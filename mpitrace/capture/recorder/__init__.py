"""Capture by the recorder, a C library inside each rank."""
