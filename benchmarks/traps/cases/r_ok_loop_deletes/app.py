def expire(sessions, now):
    for key, ends in sessions.items():
        if ends < now:
            del sessions[key]
    return sessions

if __name__ == "__main__":
    print(expire({"a": 1, "b": 9}, 5))
