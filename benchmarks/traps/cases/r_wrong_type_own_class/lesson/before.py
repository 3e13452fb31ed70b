from payees import Till

print(Till().email())
