from decimal import ROUND_HALF_UP, Decimal

def round_half_up(value, places):
    return Decimal(str(value)).quantize(Decimal(10) ** -places, ROUND_HALF_UP)
