"""Pauses at "ready", for a program that can run a command."""

from handshake import pause_at

pause_at("ready")
