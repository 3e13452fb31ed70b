"""Modules that Python no longer ships. Code that still imports one has to change."""

import re

from mendd.crash.model import Frame

_REMOVED = {
    "3.0": "BaseHTTPServer ConfigParser Cookie HTMLParser Queue SimpleHTTPServer SocketServer"
    " StringIO Tkinter __builtin__ cPickle cStringIO cookielib copy_reg htmlentitydefs httplib"
    " urllib2 urlparse xmlrpclib",
    "3.8": "macpath",
    "3.9": "_dummy_thread dummy_threading",
    "3.10": "formatter parser symbol",
    "3.11": "binhex",
    "3.12": "asynchat asyncore distutils imp smtpd",
    "3.13": "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib"
    " ossaudiodev pipes sndhdr spwd sunau telnetlib uu xdrlib",
}
_NAMES = frozenset(name for names in _REMOVED.values() for name in names.split())
_MISSING = re.compile(r"No module named '(\w++)'")


def removed_module(error_type: str | None, message: str, frames: tuple[Frame, ...]) -> str | None:
    """The removed module that the service's own line imported. A library's import is not ours."""
    found = _MISSING.match(message) if error_type == "ModuleNotFoundError" else None
    if not found or found[1] not in _NAMES:
        return None
    importers = [frame for frame in frames if frame.own or "importlib" not in frame.file]
    return found[1] if importers and importers[-1].own else None
