def name(raw):
    return unicode(raw).title()

if __name__ == "__main__":
    print(name(b"ada"))
