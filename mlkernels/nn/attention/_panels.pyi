from .problem import Problem

class Panels:
    def __init__(self, problem: Problem) -> None: ...
