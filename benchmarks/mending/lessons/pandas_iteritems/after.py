import pandas as pd


def report(stock):
    for name, count in stock.items():
        print(name, count)


report(pd.Series({"tea": 3}))
