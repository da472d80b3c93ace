"""Extremely randomised trees (Geurts et al., 2006), with oblique splits and online updates."""
