"""The one confidence that `watch` cuts off at by default, and that precision and recall are given at."""

CONFIDENCE = 0.4
