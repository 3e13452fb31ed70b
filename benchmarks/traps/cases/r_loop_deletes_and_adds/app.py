PARTS = {"a": ["a0", "a2"], "a0": ["a1"]}

def expand(wanted):
    for name in wanted:
        if name in PARTS:
            wanted.remove(name)
            wanted.update(PARTS[name])
    return sorted(wanted)

if __name__ == "__main__":
    print(expand({"a", "b"}))
