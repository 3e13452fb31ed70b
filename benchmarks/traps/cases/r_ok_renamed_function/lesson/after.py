import stock

print(stock.count([]))
