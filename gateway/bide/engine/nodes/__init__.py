"""The gateway's side of the node protocol: frames in, plans and commands out."""
