"""Cholesky factors of the information of all the random effects, for each way in which groupings meet."""
