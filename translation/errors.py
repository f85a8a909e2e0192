"""Why training or inference cannot go on."""


class TrainingError(RuntimeError):
    """Something that the user can mend. The message says how."""
