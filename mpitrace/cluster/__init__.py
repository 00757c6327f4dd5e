"""Gathers one job from all of its nodes."""
