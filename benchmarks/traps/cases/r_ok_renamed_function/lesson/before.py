import stock

print(stock.count_items([]))
