"""A trace as a picture: `rows` reads the events, `scale` places them and `drawing` draws them."""
