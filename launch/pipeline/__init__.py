"""`run`: its inputs, and the order of its stages."""
