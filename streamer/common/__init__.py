"""Small parts that several packages need, and that need none of them."""
