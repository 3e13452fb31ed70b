import fractions

def reduced(top, bottom):
    common = fractions.gcd(top, bottom)
    return top // common, bottom // common

if __name__ == "__main__":
    print(reduced(6, -8))
