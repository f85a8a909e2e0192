from .evaluation import evaluate as evaluate
from .gate import reason_to_reject as reason_to_reject
from .live.plane import calibrate as calibrate
from .live.streams import is_stream as is_stream
from .live.watching import watch as watch
from .yolo.exporting import export as export
from .yolo.process import open_detector as open_detector
from .yolo.training import detect as detect
