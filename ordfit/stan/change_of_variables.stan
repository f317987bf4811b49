// The steps of the map from the sampler's coordinates onto the model's parameters.
// docs/sampler.md derives each step and its Jacobian.

// v[i], in a form that leaves v a struct of arrays
real element(vector v, int i) {
  return sum(v[i:i]);
}

// Step 1. Close to v above zero, and to v - weight * v^2 far below it. Where an SD may be near 0, v then has
// a normal lower tail, and not an exponential one.
real steepened_jacobian(real v, data real weight) {
  real below = log1p_exp(-v);
  jacobian += log1p(2 * weight * below * inv_logit(-v));
  return v - weight * square(below);
}

// Steps 1 and 3. bend * softplus(v) is close to bend * v well above zero, and falls exponentially below it.
real positive_jacobian(real v, real bend) {
  jacobian += log_inv_logit(v);
  return bend * log1p_exp(v);
}

// Step 2. Each direction of theta widens as the group SDs grow, as far as its prior lets it.
vector widened_jacobian(vector raw_theta, array[] real sds, data vector sd_at_mode,
                        data vector prior_share, data matrix variance_share) {
  int P = rows(raw_theta);
  vector[P] variance = rep_vector(0 * sds[1], P) + variance_share[:, size(sds) + 1];
  for (s in 1:size(sds)) {
    real growth = square(sds[s] / sd_at_mode[s]);
    variance += rep_vector(growth, P) .* variance_share[:, s];
  }
  vector[P] precision = prior_share + (1 - prior_share) ./ variance;
  jacobian += -0.5 * sum(log(precision));
  return raw_theta ./ sqrt(precision);
}

// Step 3. After a monotonic effect's b, `free` holds the logarithm of each later step over the first.
vector log_shares_jacobian(vector free) {
  vector[rows(free)] log_ratios = free .* (1 - one_hot_vector(rows(free), 1));
  vector[rows(free)] log_shares = fma(log_ratios, 1.0, -log_sum_exp(log_ratios));
  jacobian += sum(log_shares);
  return log_shares;
}

// Step 3. What each element of alpha must exceed for the thresholds to be in order at every observed row.
array[] real gap_floors(vector theta, int n_alpha, array[] int gap_of, array[] int below_gap,
                        array[,] int cs_at, data matrix extreme_rows) {
  array[n_alpha] real floors = rep_array(cols(extreme_rows) > 0 ? negative_infinity() : 0, n_alpha);
  if (cols(extreme_rows) > 0) {
    for (k in 1:size(gap_of)) {
      int below = below_gap[k];
      real narrowing = max(extreme_rows * (theta[cs_at[below + 1]] - theta[cs_at[below]]));
      floors[gap_of[k]] = fmax(floors[gap_of[k]], narrowing);
    }
  }
  return floors;
}

// The lower triangle of root' root, which is Sigma^-1 if root is the inverse of Sigma's Cholesky factor.
array[,] real precision_from(matrix root) {
  int Q = rows(root);
  array[Q, Q] real precision;
  for (a in 1:Q) {
    for (b in 1:a) {
      precision[a, b] = dot_product(root[a:Q, a], root[a:Q, b]);
    }
  }
  return precision;
}

// Step 4, for all J levels of a term at once. With C C' = information + prior_precision for one level, its
// effects are r = C'^-1 (C^-1 h + raw). The term's part of each vector follows so many other values.
// Row a of C is about coefficient Q + 1 - a, so that each coefficient is drawn given those before it.
vector conditional_effects_jacobian(vector raw, vector h, int effects_before, array[,] real prior_precision,
                                    data vector information, int information_before, int J) {
  int Q = size(prior_precision);
  array[Q, Q] vector[J] C;  // with the reciprocals of its diagonal
  array[Q] vector[J] r;
  vector[Q * J] effects;

  // Cholesky's method row by row, with the forward substitution for C^-1 h.
  for (a in 1:Q) {
    vector[J] rest = segment(h, effects_before + (Q - a) * J + 1, J);
    for (b in 1:a) {
      int first = information_before + (choose(Q + 1 - b, 2) + Q - a) * J + 1;
      vector[J] entry = rep_vector(prior_precision[Q + 1 - b, Q + 1 - a], J) + segment(information, first, J);
      for (c in 1:(b - 1)) {
        entry -= C[a, c] .* C[b, c];
      }
      if (b < a) {
        C[a, b] = entry .* C[b, b];
        rest -= C[a, b] .* r[b];
      } else {
        C[a, a] = 1.0 ./ sqrt(entry);
        jacobian += -0.5 * sum(log(entry));
      }
    }
    r[a] = fma(rest, C[a, a], 0.0);
  }

  // Back substitution.
  for (j in 1:Q) {
    int a = Q + 1 - j;
    vector[J] rest = r[a] + segment(raw, effects_before + (j - 1) * J + 1, J);
    for (b in (a + 1):Q) {
      rest -= C[b, a] .* r[b];
    }
    rest = fma(rest, C[a, a], 0.0);
    r[a] = rest;
    effects[((j - 1) * J + 1):(j * J)] = rest;
  }
  return effects;
}

// The same for a term with one coefficient, in half as many vectors.
vector single_effects_jacobian(vector raw, vector h, real prior_precision, data vector information) {
  vector[rows(raw)] precision = rep_vector(prior_precision, rows(raw)) + information;
  vector[rows(raw)] scale = 1.0 ./ sqrt(precision);
  jacobian += -0.5 * sum(log(precision));
  return fma(fma(h, scale, raw), scale, 0.0);
}

// Step 5. Row 1 of each array is about the posterior, and row 2 about the normal distribution of step 4.
// With L L' = information + prior, L^-1 gradient is a z-score. These distances make the first equal the second.
vector joint_distances_jacobian(array[,] real gradient, data array[] matrix information, matrix prior) {
  int n = rows(prior);
  array[2] matrix[n, n] L;
  array[2] vector[n] z;
  for (i in 1:2) {
    L[i] = cholesky_decompose(symmetrize_from_lower_tri(information[i] + prior));
    z[i] = mdivide_left_tri_low(L[i], to_vector(gradient[i]));
  }
  for (j in 1:n) {
    jacobian += log(L[2, j, j] / L[1, j, j]);
  }
  return mdivide_right_tri_low((z[1] - z[2])', L[1])';
}

// The row starts of rows `first` to `last` of a sparse matrix, as those of a matrix of their own.
array[] int sliced_row_starts(array[] int row_start, int first, int last) {
  array[last - first + 2] int starts = row_start[first:(last + 1)];
  for (i in 1:size(starts)) {
    starts[i] -= row_start[first] - 1;
  }
  return starts;
}
