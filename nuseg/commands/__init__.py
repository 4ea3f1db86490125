"""The functions behind commands that join several stages."""
