"""The confidence thresholds that detections are cut off at."""

CONFIDENCE = 0.4  # for `watch`, precision and recall, where a detector stores none of its own
FAINTEST = 0.001  # mAP ranks every detection, however unsure
FAINTEST_TRACKED = 0.1  # ByteTrack's: a box this faint keeps a part's track alive
