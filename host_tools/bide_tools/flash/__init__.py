"""`bide flash`: checks a node's file, compiles its firmware, and installs it on a board."""
