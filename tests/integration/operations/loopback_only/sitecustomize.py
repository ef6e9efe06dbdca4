"""With this folder on PYTHONPATH, a lookup of any host but loopback is logged, and stopped."""

import sys


def stop_lookups(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost"):
        print(f"looked up {arguments[0]}", file=sys.stderr, flush=True)
        raise OSError("not loopback")


sys.addaudithook(stop_lookups)
