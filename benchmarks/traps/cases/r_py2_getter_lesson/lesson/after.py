def job():
    pass

print(job.__name__)
