"""The networks of the two papers. They know no slides, files or encoders."""
