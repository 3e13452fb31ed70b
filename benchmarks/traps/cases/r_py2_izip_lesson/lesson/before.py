import itertools

print(list(itertools.izip("ab", "cd")))
