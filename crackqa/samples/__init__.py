"""Which images are judged, and their labels. No pixel is read here."""
