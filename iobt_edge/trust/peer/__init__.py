"""The detector that compares each sensor with the sensors most correlated with it."""
