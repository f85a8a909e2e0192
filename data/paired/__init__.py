"""Renders and photos of the same scenes: pairing, regions, corrections and compositing."""
