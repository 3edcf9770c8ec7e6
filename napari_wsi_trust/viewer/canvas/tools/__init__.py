"""What lies on and around the canvas: the bar, the overview, the tray and the second view."""
