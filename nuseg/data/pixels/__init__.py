"""Images and slides, from their files to RGB."""
