def job():
    pass

print(job.func_name)
