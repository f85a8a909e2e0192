"""The confidence thresholds that stand where a detector stores none of its own."""

CONFIDENCE = 0.4  # `watch` cuts off at it, and precision and recall are given at it
FAINTEST = 0.001  # mAP ranks every detection, however unsure
