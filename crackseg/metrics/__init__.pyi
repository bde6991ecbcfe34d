from .directories import DirectoryScores as DirectoryScores
from .directories import score_directories as score_directories
from .torch_metric import CrackScores as CrackScores
