import stock

if __name__ == "__main__":
    print(stock.count_items(["a", "b", "c"]))
