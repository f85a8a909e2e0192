from .devices import check_divides as check_divides
from .errors import TrainingError as TrainingError
from .inference import Translator as Translator
from .layers import choose_compute as choose_compute
from .loop import fit as fit
from .methods import build_method as build_method
from .steps import Trainer as Trainer
