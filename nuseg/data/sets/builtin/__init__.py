"""The built-in data sets. Each is one file here, which defines `DATA_SET`; its stem is the name."""
