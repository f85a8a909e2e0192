"""Readers of the files that users bring: images, video, labels and CAD."""
