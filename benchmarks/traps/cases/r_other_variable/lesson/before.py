def gross(net, rate):
    return net * (1 + tax_rate)

print(gross(100, 0.2))
