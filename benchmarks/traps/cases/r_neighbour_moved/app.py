import money

if __name__ == "__main__":
    print(money.round(2.675, 2))
