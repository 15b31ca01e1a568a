"""Counts people. A detector finds them in one frame, and the tracker confirms them over frames."""
