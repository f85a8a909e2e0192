from .benchmark import bench as bench
from .chain import run as run
from .inspection import inspect as inspect
from .recipes import load_config as load_config
from .stand_ins import demo as demo
from .translator_stages import train as train
from .translator_stages import translate as translate
