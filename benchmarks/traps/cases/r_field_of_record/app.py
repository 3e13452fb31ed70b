import json
from types import SimpleNamespace

def tax_month(invoice):
    return invoice.date[:7]

if __name__ == "__main__":
    text = '[{"created": "2024-03-30", "date": "2024-04-01"}, {"created": "2024-04-02"}]'
    for invoice in json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields)):
        print(tax_month(invoice))
