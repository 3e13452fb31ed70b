import math


def other_side(diagonal, side):
    return math.sqrt(max(diagonal**2 - side**2, 0))


for diagonal, side in [(5, 3), (2, 2.001)]:
    print(other_side(diagonal, side))
