import cgi

def cell(text):
    return cgi.escape(text)

if __name__ == "__main__":
    print(cell('say "hi" & go'))
