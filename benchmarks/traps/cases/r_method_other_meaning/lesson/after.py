from billing import Invoice

print(Invoice(0).gross())
