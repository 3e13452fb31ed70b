def gross(net, rate):
    return net * (1 + rate)

print(gross(100, 0.2))
