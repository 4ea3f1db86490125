"""The API as editors and type checkers see it. __init__.py imports each name on first use."""

from nuseg.commands.adaptation import train as train
from nuseg.commands.exporting import export as export
from nuseg.commands.reproduction import reproduce as reproduce
from nuseg.commands.suggestion import suggest as suggest
from nuseg.data.checks.checking import check as check
from nuseg.errors import NusegError as NusegError
from nuseg.inference.prediction import predict as predict
from nuseg.inference.segmentation import segment as segment
from nuseg.models.folder import load_model as load_model
from nuseg.scoring.evaluation import evaluate as evaluate

__version__: str
