from .dataset import Dataset as Dataset
from .dataset import read_dataset as read_dataset
from .errors import InputError as InputError
from .formats.cad import read_cad as read_cad
from .instances import Instances as Instances
from .processes import keep_freed_memory as keep_freed_memory
from .rendering.stage import render as render
from .sample import Sample as Sample
