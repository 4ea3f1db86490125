#!/usr/bin/env python3
import sys

from schedulers import cancel

cancel(sys.argv[1:])
