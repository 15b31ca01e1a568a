# Freezes the node's firmware into a MicroPython image. See docs/reference/sleep.md.
# ruff: noqa: F821

package("bide_node", opt=3)
