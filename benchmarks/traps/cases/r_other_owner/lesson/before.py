from boxes import Cache

cache = Cache()
cache.flush_pending()
