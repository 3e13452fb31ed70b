import money

print(abs(-2))
