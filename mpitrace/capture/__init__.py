"""Backends that watch ranks and hand over immutable snapshots."""
