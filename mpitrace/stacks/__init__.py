"""Unwinding stacks, and naming the places in them."""
