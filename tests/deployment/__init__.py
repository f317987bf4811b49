"""How ordfit is installed and shipped: the lock files, the declared versions and the image."""
