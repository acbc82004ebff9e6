"""Run patchq, and cut it off at the Nth time that it changes a file or starts a program.

    python -P cut_off.py FAULT N DELAY ARGUMENT...

FAULT is SIGKILL, SIGINT, or `full`, after which no file can grow. It must lead its process group, since a signal goes
to git too, as a terminal's does. DELAY lets the signal land inside git. With N as 0 it prints the count of points.
"""

import atexit
import os
import resource
import signal
import sys
import threading

from patchq.cli import main

EVENTS = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "subprocess.Popen"}
fault, point, delay, *arguments = sys.argv[1:]
seen = 0


def strike():
    if fault == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif float(delay):
        timer = threading.Timer(float(delay), os.killpg, (0, signal.Signals[fault]))
        timer.daemon = True
        timer.start()
    else:
        os.killpg(0, signal.Signals[fault])


def count(event, args):
    global seen
    if event in EVENTS or (event == "open" and not isinstance(args[0], int) and args[2] & (os.O_WRONLY | os.O_RDWR)):
        seen += 1
        if seen == int(point):
            strike()


sys.dont_write_bytecode = True
sys.addaudithook(count)
if not int(point):
    atexit.register(lambda: print(seen))
main(arguments)
