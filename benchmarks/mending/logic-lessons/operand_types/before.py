def recipients(owners, watchers):
    return owners + watchers


for watchers in [["bo"], {"cy"}]:
    print(recipients(["ada"], watchers))
