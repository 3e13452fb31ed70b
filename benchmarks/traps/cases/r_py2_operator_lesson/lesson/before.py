import operator

print(operator.div(7.0, 2))
