import collections

def total(order):
    assert isinstance(order, collections.Mapping)
    amount = order["net"]
    amount -= order["discount"]
    amount *= 1.2
    return amount

if __name__ == "__main__":
    print(total({"net": 100, "discount": 10}))
