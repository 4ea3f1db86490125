"""A trained model, its folder, and the device that it runs on."""
