steps = []
steps.append("build")
print(steps)
