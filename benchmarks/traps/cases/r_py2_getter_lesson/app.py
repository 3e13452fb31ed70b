def check(rows):
    return filter(lambda row: row < 0, rows)

if __name__ == "__main__":
    print("errors in" if check([1, 2]) else "no errors in", check.func_name)
