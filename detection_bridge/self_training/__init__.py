"""From unlabelled photos to pseudo-labels: the teacher, the camera fit and the thresholds."""
