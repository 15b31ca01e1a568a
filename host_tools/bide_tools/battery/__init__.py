"""How long a node lasts on a battery: the model behind `bide battery`. Nothing here is measured."""
