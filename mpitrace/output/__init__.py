"""Profiles as text, JSON, CSV and metrics."""
