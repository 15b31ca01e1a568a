"""Anagnostopoulos and Kolomvatsos (2016), on when to close a window.

See docs/reproductions/stopping.md.
"""
