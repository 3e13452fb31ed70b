import math

print(math.gcd(1920, 1080))
