def due(net, rate, vat):
    return round(net * rate * (1 + tax_rate), 2)

if __name__ == "__main__":
    print(due(100, 1.1, 0.2))
