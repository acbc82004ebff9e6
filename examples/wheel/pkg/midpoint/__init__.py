"""The patched library, through ctypes."""

import ctypes
from pathlib import Path

midpoint = ctypes.CDLL(str(Path(__file__).with_name("libmidpoint.so"))).midpoint
