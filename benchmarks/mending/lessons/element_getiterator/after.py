from xml.etree import ElementTree


def titles(feed):
    channel = ElementTree.fromstring(feed)
    return [node.text for node in channel.iter("title")]


print(titles("<rss><item><title>Rain</title></item></rss>"))
