import yaml


def replicas(manifest):
    settings = yaml.safe_load(manifest)
    return settings["replicas"]


print(replicas("replicas: 3"))
