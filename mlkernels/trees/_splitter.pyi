from ._ranks import Ranks
from .growing import Targets

class Splitter:
    def __init__(self, ranks: Ranks, targets: Targets, is_random: bool) -> None: ...
