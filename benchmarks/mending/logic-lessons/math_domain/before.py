import math


def other_side(diagonal, side):
    return math.sqrt(diagonal**2 - side**2)


for diagonal, side in [(5, 3), (2, 2.001)]:
    print(other_side(diagonal, side))
