"""The layers that the networks share, and their convolutions in plain and fast forms."""
