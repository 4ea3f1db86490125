#!/usr/bin/env python3
import sys

from schedulers import status

print(status(sys.argv[1]))
