import itertools

def halves(names, counts):
    return [(name, count / 2) for name, count in itertools.izip(names, counts)]

if __name__ == "__main__":
    print(halves("ab", [7, 9]))
