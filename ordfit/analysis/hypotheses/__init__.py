"""Claims about a fit's parameters, such as `b[a] = b[b]`: their grammar, and the evidence on them."""
