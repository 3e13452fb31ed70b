import itertools

print(list(zip("ab", "cd")))
