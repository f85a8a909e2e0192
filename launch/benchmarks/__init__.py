"""`bench`: our steps timed beside the same ones in PyTorch."""
