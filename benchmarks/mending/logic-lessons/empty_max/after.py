def next_number(invoices):
    numbers = [invoice["number"] for invoice in invoices]
    if not numbers:
        return 1
    return max(numbers) + 1


for invoices in [[{"number": 7}], []]:
    print(next_number(invoices))
