import fractions

print(fractions.gcd(1920, 1080))
