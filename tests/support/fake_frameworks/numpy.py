"""Just enough of numpy for the stand-in JAX."""


class ndarray:
    def __init__(self, rows):
        self.rows = rows

    def __matmul__(self, other):
        return ndarray([[sum(map(float.__mul__, row, column)) for column in zip(*other.rows)] for row in self.rows])

    def __add__(self, number):
        return ndarray([[cell + number for cell in row] for row in self.rows])

    def tolist(self):
        return self.rows


def array(rows, dtype=None):
    return ndarray(rows)
