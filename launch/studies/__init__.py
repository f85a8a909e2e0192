"""Grids of arms and seeds."""
