"""Shows what Bide would save on a recording, beside other ways to deal with loss."""
