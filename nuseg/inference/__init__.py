"""From a model and an image or slide to outlined nuclei."""
