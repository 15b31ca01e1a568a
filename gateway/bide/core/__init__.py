"""Small parts that every layer of the gateway uses."""
