"""Calls one braid process of this network namespace, whoever's it is, and counts what it says."""
import re
import socket

with open("/proc/net/unix", encoding="utf-8") as table:
    name = re.findall(r"@(braid-inquiry\S+)", table.read())[0]
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
    caller.settimeout(10)
    caller.connect("\0" + name)
    try:
        caller.send(b"?")
        print(len(caller.recv(65536)), "bytes")
    except ConnectionError:
        print("0 bytes")
