import money

print(money.abs(-2))
