"""Label files, one format to a module. The readers know nothing of the images."""
