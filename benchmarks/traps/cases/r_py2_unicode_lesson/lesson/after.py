def label(number):
    return str(number)

print(label(4))
