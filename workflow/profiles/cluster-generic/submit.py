#!/usr/bin/env python3
import sys

from schedulers import submit

print(submit(sys.argv[1]))
