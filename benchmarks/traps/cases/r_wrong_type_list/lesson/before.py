steps = []
steps.add("build")
print(steps)
