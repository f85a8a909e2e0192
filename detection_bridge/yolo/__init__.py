"""The Ultralytics detector: its dataset, child process, trainer and export."""
