"""Maximum likelihood with random effects, integrated out by Laplace's approximation or by quadrature."""
