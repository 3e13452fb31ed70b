from payees import Till

print(Till().label())
