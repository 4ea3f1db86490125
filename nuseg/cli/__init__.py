"""The nuseg command: a thin layer over the functions of the same names."""
