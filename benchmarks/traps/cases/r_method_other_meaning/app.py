from billing import Invoice

if __name__ == "__main__":
    print("net", Invoice(100).amount())
