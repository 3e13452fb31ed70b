def rating(stars):
    return sum(stars) / len(stars)
