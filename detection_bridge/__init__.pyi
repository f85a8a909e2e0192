from .accuracy import evaluate as evaluate
from .exporting import export as export
from .gate import reason_to_reject as reason_to_reject
from .live import watch as watch
from .prelabelling import prelabel as prelabel
from .streams import is_stream as is_stream
from .training import detect as detect
from .yolo_process import open_detector as open_detector
