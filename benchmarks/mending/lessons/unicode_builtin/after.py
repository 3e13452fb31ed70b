def cell(value):
    return str(value).strip()


print(cell(12), cell(" total "))
