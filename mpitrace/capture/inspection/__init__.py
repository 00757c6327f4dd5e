"""Gathers what `diagnose` needs besides the figures. It only reads."""
