"""Running searches, and the folder that keeps them."""
