"""Pure functions from a profile to a verdict."""
