def label(number):
    return unicode(number)

print(label(4))
