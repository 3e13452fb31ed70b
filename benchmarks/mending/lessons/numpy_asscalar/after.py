import numpy as np


def peak(samples):
    highest = np.array(samples).max()
    return highest.item()


print(peak([1.5, 2.5]))
