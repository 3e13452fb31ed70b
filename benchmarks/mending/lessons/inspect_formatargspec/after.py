import inspect


def usage(command):
    return command.__name__ + str(inspect.signature(command))


def resize(width, height=600):
    return width, height


print(usage(resize))
