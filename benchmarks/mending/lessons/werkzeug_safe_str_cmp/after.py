import hmac


def is_signed(given, expected):
    return hmac.compare_digest(given, expected)


print(is_signed("a1b2", "a1b2"))
