import operator

print(operator.truediv(7.0, 2))
