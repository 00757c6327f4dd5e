"""Capture by uprobes."""
