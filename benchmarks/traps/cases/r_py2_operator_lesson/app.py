import operator

if __name__ == "__main__":
    print(operator.div(7, 2))
