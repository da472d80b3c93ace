"""Finding the sensor faults in a recording without labels, and presenting them."""
