"""A trained detector at work on folders, videos and cameras."""
