import ConfigParser

if __name__ == "__main__":
    settings = ConfigParser.ConfigParser({"hours": "2.5"})
    print(round(settings.getfloat("DEFAULT", "hours")))
