from boxes import Cache

cache = Cache()
cache.drop()
