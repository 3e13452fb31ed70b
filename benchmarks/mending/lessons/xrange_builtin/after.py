def pages(total):
    return [number + 1 for number in range(total)]


print(pages(3))
