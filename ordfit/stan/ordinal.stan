// Every ordinal model that ordfit samples. The model arrives as data.
//
// The sampler moves in `raw_*`, which the transformed parameters map one to one onto the model's own
// parameters, with the Jacobian. The map comes from a Gaussian approximation that makes `raw_*` nearly
// standard normal. A poor approximation costs time and never changes the posterior.
//
// Long vectors must stay structs of arrays, which is several times faster. A test holds them to it.
functions {
  #include links.stan
  #include likelihood.stan
  #include priors.stan
  #include change_of_variables.stan
}
data {
  int<lower=1, upper=3> family;
  int<lower=1, upper=5> link;
  int<lower=2> K;

  // Each level of `thresholds_by` has a set of thresholds: set s is threshold_edge[s] + 1 to
  // threshold_edge[s + 1]. Most models have one set.
  int<lower=1> n_sets;
  array[n_sets + 1] int threshold_edge;
  int<lower=1> n_thresholds;
  array[n_thresholds] int cut_of;  // which of the K - 1 slopes of a `cs` column moves it

  // Cells, sorted by set and category, with standardised predictors. There are none when sampling the prior.
  // A chunk is a run of one set's cells, short enough for its intermediate vectors to stay in the cache.
  int<lower=0> N;
  int<lower=0> n_chunks;
  array[n_chunks] int set_of;
  array[n_chunks] int cells_before;
  array[n_chunks, K + 1] int edge;  // the set's category k is the chunk's cells edge[k] + 1 to edge[k + 1]
  vector[N] count;
  int<lower=0> n_b;
  int<lower=0> n_cs;
  int<lower=0> n_disc;
  matrix[N, n_b] x;
  matrix[N, n_cs] x_cs;
  matrix[N, n_disc] x_disc;
  int<lower=0, upper=1> has_offset;
  vector[has_offset * N] x_offset;

  // theta = (alpha, b, b_cs by column and then threshold, b_disc), and the thresholds are basis * alpha.
  int<lower=1> n_alpha;
  int<lower=1> P;
  matrix[n_thresholds, n_alpha] basis;

  // Cumulative models: alpha[gap_of[k]] is the gap above threshold below_gap[k]. It must exceed what
  // the `cs` slopes take from that gap at each of the outermost observed rows.
  int<lower=0> n_gaps;
  array[n_gaps] int gap_of;
  array[n_gaps] int below_gap;
  int<lower=0> n_extreme_rows;
  matrix[n_extreme_rows, n_cs] extreme_rows;

  // Monotonic effects. Effect m has the steps step_edge[m] + 1 to step_edge[m + 1], whose slopes are
  // theta[step_at] = b * step_size * shares, where the shares have a Dirichlet prior.
  int<lower=0> n_monotonic;
  array[n_monotonic + 1] int step_edge;
  int<lower=0> n_steps;
  array[n_steps] int step_at;
  vector[n_steps] step_size;
  vector[n_steps] step_concentration;

  // Random terms. Their effects lie in one vector: by term, then coefficient, then level.
  int<lower=0> n_terms;
  array[n_terms] int n_levels;
  array[n_terms] int n_coefficients;
  array[n_terms] int<lower=0, upper=1> correlated;
  int<lower=0> n_sd;
  int<lower=0> n_cor;
  int<lower=0> n_effects;

  // The first terms are smooths, whose "levels" are their columns: those of eta, and then those of log d.
  int<lower=0> n_smooth;
  int<lower=0> n_disc_smooth;
  matrix[N, n_smooth] x_smooth;
  matrix[N, n_disc_smooth] x_disc_smooth;

  // The others are group terms: those of eta come first. Each adds one value to a cell, which is an effect
  // or, if the term has slopes, a sum z'r. Cells with the same level and z share a row of the sums' matrix.
  int<lower=0> n_groups;
  int<lower=0> n_eta_groups;
  array[n_groups] int<lower=0, upper=1> has_slopes;
  array[n_groups, N] int value_of;
  int<lower=0> n_sums;
  int<lower=0> n_summands;
  vector[n_summands] sum_value;  // a matrix in compressed sparse row form
  array[n_summands] int sum_column;
  array[n_sums + 1] int sum_row_start;

  // Independent priors on prior_map * theta, and then on the SDs. The first n_rescaled of those values are
  // multiplied by exp(log_d_map * theta), which takes them to the latent scale that their priors are about.
  int<lower=1> n_priors;
  matrix[n_priors, P] prior_map;
  int<lower=0> n_rescaled;
  matrix[n_rescaled, P] log_d_map;
  // Where the `disc` columns are centred, the user's thresholds, slopes and SDs of eta are
  // exp(log_user_scale * theta) times as large as those here.
  row_vector[P] log_user_scale;
  array[n_sd] int<lower=0, upper=1> is_rescaled_sd;
  array[n_priors + n_sd] int prior_kind;
  array[n_priors + n_sd, 3] real prior_arguments;
  real<lower=0> concentration;  // of the Dirichlet-induced threshold prior, or 0
  int<lower=0> n_spaced;  // gaps under the spacing prior, which are gap_map * theta
  matrix[n_spaced, P] gap_map;
  int<lower=0> n_spaced_sets;
  array[n_spaced_sets + 1] int spaced_edge;
  real<lower=0> log_gap_sd;
  array[n_terms] real<lower=0> lkj_shape;
  array[n_terms] real<lower=0> mean_precision;  // holds the mean of a term's first coefficient near 0

  // A term may be sampled on centred columns while its priors are about the uncentred ones. The effects
  // on those are then its block of `to_prior_columns`, which has determinant 1, times the sampled effects.
  array[n_terms] int<lower=0, upper=1> has_other_prior_columns;
  matrix[n_sd, n_sd] to_prior_columns;

  // Step 1 of the map: the SDs, and then the unconstrained partial correlations.
  vector[n_sd + n_cor] covariance_centre;
  matrix[n_sd + n_cor, n_sd + n_cor] covariance_factor;
  vector<lower=0>[n_sd] sd_bend;
  vector<lower=0>[n_sd] sd_steepening;

  // Step 2: theta. The shares are of each direction's precision, and of the rest of its variance.
  vector[P] theta_centre;
  matrix[P, P] theta_factor;
  vector<lower=0>[n_sd] sd_at_mode;
  vector<lower=0>[P] prior_share;
  matrix<lower=0>[P, n_sd + 1] variance_share;

  // Step 3: the gaps.
  vector<lower=0>[n_alpha] gap_bend;  // 0 where alpha is not a gap

  // Step 4: the random effects. The log likelihood of one level's effects r is taken as
  // h'r - r' information r / 2, where h = h_centre - h_theta * theta - coupling * (earlier terms' effects).
  int<lower=0> n_information;
  vector[n_information] information;  // by term, then lower triangle row by row, then level
  vector[n_effects] h_centre;
  matrix[n_effects, P] h_theta;
  int<lower=0> n_couplings;
  vector[n_couplings] coupling_value;  // a matrix in compressed sparse row form
  array[n_couplings] int coupling_column;
  array[n_effects + 1] int coupling_row_start;

  // Step 5: the effects move along a few joint directions V. The log likelihood there has the information
  // joint_information[1], where step 4 implies [2]. Its gradients, one after the other, are
  // joint_centre - joint_by_theta * theta - joint_by_effect * effects.
  int<lower=0> n_joint;
  matrix[n_effects, n_joint] joint_directions;
  array[2] matrix[n_joint, n_joint] joint_information;
  vector[2 * n_joint] joint_centre;
  matrix[2 * n_joint, P] joint_by_theta;
  matrix[2 * n_joint, n_effects] joint_by_effect;
  int<lower=0> n_precisions;  // the entries of Sigma^-1: by term, then lower triangle row by row
  matrix[n_joint * n_joint, n_precisions] joint_by_precision;  // times those, V' Sigma^-1 V

  // Step 6: a threshold set shrinks as its mean log d rises above that at the mode, which is by
  // log_d_by_theta * theta + log_d_by_effect * effects[log_d_effects] - log_d_at_mode.
  int<lower=0> n_scaled_sets;
  int<lower=0> n_log_d_effects;
  matrix[n_scaled_sets, P] log_d_by_theta;
  matrix[n_scaled_sets, n_log_d_effects] log_d_by_effect;
  array[n_log_d_effects] int log_d_effects;
  vector[n_scaled_sets] log_d_at_mode;
  array[n_alpha] int set_of_alpha;
  vector[n_alpha] alpha_growth;  // what a rise of 1 adds to alpha before step 3, to undo that to first order

  // For a run outside ordfit: theta in the user's units.
  int<lower=0> n_estimates;
  int<lower=0> n_disc_estimates;  // the last of them
  matrix[n_estimates, P] to_estimates;
}
transformed data {
  int has_disc = n_disc + n_disc_smooth + n_groups - n_eta_groups > 0;
  int plain_logit = link == 1 && n_cs == 0 && !has_disc;
  vector[N] power_of_u = zeros_vector(N);
  for (c in 1:n_chunks) {
    for (k in 1:K) {
      for (i in (cells_before[c] + edge[c, k] + 1):(cells_before[c] + edge[c, k + 1])) {
        power_of_u[i] = count[i] * (family == 1 ? k > 1 : k - 1);
      }
    }
  }

  array[n_thresholds, n_cs] int cs_at;
  for (k in 1:n_thresholds) {
    for (j in 1:n_cs) {
      cs_at[k, j] = n_alpha + n_b + (j - 1) * (K - 1) + cut_of[k];
    }
  }

  matrix[n_joint, n_effects] joint_transposed = joint_directions';

  array[n_terms] int sds_before;
  array[n_terms] int cors_before;
  array[n_terms] int effects_before;
  array[n_terms] int precisions_before;
  array[n_terms] int information_before;
  for (t in 1:n_terms) {
    int s = t - 1;
    int triangle = t == 1 ? 0 : choose(n_coefficients[s] + 1, 2);
    sds_before[t] = t == 1 ? 0 : sds_before[s] + n_coefficients[s];
    cors_before[t] = t == 1 ? 0 : cors_before[s] + correlated[s] * (triangle - n_coefficients[s]);
    effects_before[t] = t == 1 ? 0 : effects_before[s] + n_coefficients[s] * n_levels[s];
    precisions_before[t] = t == 1 ? 0 : precisions_before[s] + triangle;
    information_before[t] = t == 1 ? 0 : information_before[s] + triangle * n_levels[s];
  }
}
parameters {
  vector[P] raw_theta;
  vector[n_sd + n_cor] raw_covariance;
  vector[n_effects] raw_effects;
}
transformed parameters {
  vector[P] theta;
  array[n_sd] real sds;
  array[n_cor] real cors;  // lower triangles, row by row
  vector[n_effects] effects;
  vector[P] theta_linear;  // before the gaps are made positive
  array[n_sd] real prior_sds;  // on the columns that the priors are about
  real step_prior = 0;  // the log density of the monotonic effects' shares
  real group_prior = 0;  // the log density of the correlations and the random effects
  {
    // Steps 1 and 2.
    vector[n_sd + n_cor] unconstrained;
    if (n_terms == 0) {
      theta_linear = theta_centre + theta_factor * raw_theta;
    } else {
      unconstrained = covariance_centre + covariance_factor * raw_covariance;
      for (s in 1:n_sd) {
        real steepened = steepened_jacobian(unconstrained[s], sd_steepening[s]);
        sds[s] = positive_jacobian(steepened, sd_bend[s]);
      }
      prior_sds = sds;
      vector[P] widened = widened_jacobian(raw_theta, sds, sd_at_mode, prior_share, variance_share);
      theta_linear = theta_centre + theta_factor * widened;
    }

    // Step 3, for the monotonic effects.
    for (m in 1:n_monotonic) {
      int first = step_edge[m] + 1;
      int last = step_edge[m + 1];
      vector[last - first + 1] free = theta_linear[step_at[first:last]];
      vector[last - first + 1] log_shares = log_shares_jacobian(free);
      step_prior += dot_product(step_concentration[first:last] - 1, log_shares);
      theta_linear[step_at[first:last]] = element(free, 1) * (step_size[first:last] .* exp(log_shares));
    }

    vector[n_effects] h = h_centre - h_theta * theta_linear;
    array[n_precisions] real precisions;
    array[n_joint] real joint_shrinkage = rep_array(0, n_joint);  // V' Sigma^-1 effects
    for (t in 1:n_terms) {
      int J = n_levels[t];
      int Q = n_coefficients[t];
      int s = sds_before[t];
      array[Q] real term_sds = segment(sds, s + 1, Q);

      // The rest of step 1: Sigma = diag(sds) L L' diag(sds), and root is its Cholesky factor's inverse.
      matrix[Q, Q] root = diag_matrix(inv(to_vector(term_sds)));
      if (correlated[t]) {
        int first_cor = n_sd + cors_before[t] + 1;
        matrix[Q, Q] L = cholesky_factor_corr_jacobian(segment(unconstrained, first_cor, choose(Q, 2)), Q);
        root = mdivide_left_tri_low(L, root);
        group_prior += lkj_of_factor(L, lkj_shape[t]);
        for (a in 1:Q) {
          for (b in 1:(a - 1)) {
            cors[cors_before[t] + choose(a - 1, 2) + b] = dot_product(L[a], L[b]);
          }
          if (has_other_prior_columns[t]) {
            prior_sds[s + a] = sd_of_combination(to_prior_columns[s + a, (s + 1):(s + Q)], term_sds, L);
            group_prior += (Q + 2 * lkj_shape[t] - 2) * log(term_sds[a] / prior_sds[s + a]);
          }
        }
      }
      array[Q, Q] real precision = precision_from(root);

      // Step 4.
      int first = effects_before[t] + 1;
      int last = effects_before[t] + Q * J;
      int from = coupling_row_start[first];
      int to = coupling_row_start[last + 1] - 1;
      if (to >= from) {
        h[first:last] -= csr_matrix_times_vector(Q * J, n_effects, coupling_value[from:to], coupling_column[from:to],
                                                 sliced_row_starts(coupling_row_start, first, last), effects);
      }
      if (Q == 1) {
        effects[first:last] = single_effects_jacobian(raw_effects[first:last], h[first:last], precision[1, 1],
                                                      segment(information, information_before[t] + 1, J));
      } else {
        effects[first:last] = conditional_effects_jacobian(raw_effects, h, effects_before[t], precision,
                                                           information, information_before[t], J);
      }
      group_prior += J * sum(log(diagonal(root)));
      for (a in 1:Q) {
        int start = first + (a - 1) * J;
        vector[J] shrinkage = precision_times(precision, correlated[t], a, effects, effects_before[t], J);
        group_prior -= 0.5 * dot_product(segment(effects, start, J), shrinkage);
        if (n_joint > 0) {
          vector[n_joint] along = joint_transposed[:, start:(start + J - 1)] * shrinkage;
          for (i in 1:n_joint) {
            joint_shrinkage[i] += element(along, i);
          }
          for (b in 1:a) {
            precisions[precisions_before[t] + choose(a, 2) + b] = precision[a, b];
          }
        }
      }
    }

    // Step 5. The effects' log density is quadratic, so its change follows from the distances.
    if (n_joint > 0) {
      vector[2 * n_joint] gradients = joint_centre - joint_by_theta * theta_linear - joint_by_effect * effects;
      array[2, n_joint] real joint_gradient;
      for (i in 1:n_joint) {
        joint_gradient[1, i] = element(gradients, i) - joint_shrinkage[i];
        joint_gradient[2, i] = element(gradients, n_joint + i) - joint_shrinkage[i];
      }
      matrix[n_joint, n_joint] joint_prior = to_matrix(joint_by_precision * to_vector(precisions), n_joint, n_joint);
      vector[n_joint] distance = joint_distances_jacobian(joint_gradient, joint_information, joint_prior);
      group_prior -= dot_product(distance, to_vector(joint_shrinkage) + 0.5 * (joint_prior * distance));
      vector[n_joint] moves;  // the same, as a struct of arrays
      for (i in 1:n_joint) {
        moves[i:i] = rep_vector(distance[i], 1);
      }
      effects += joint_directions * moves;
    }
    for (t in 1:n_terms) {
      if (mean_precision[t] > 0) {
        real average = sum(segment(effects, effects_before[t] + 1, n_levels[t])) / n_levels[t];
        group_prior += mean_held_near_zero(average, sds[sds_before[t] + 1], mean_precision[t], n_levels[t]);
      }
    }

    // Step 3 for the gaps, within step 6.
    for (i in 1:P) {
      theta[i] = element(theta_linear, i);
    }
    array[n_alpha] real floors = gap_floors(theta, n_alpha, gap_of, below_gap, cs_at, extreme_rows);
    vector[n_scaled_sets] rise;
    if (n_scaled_sets > 0) {
      rise = log_d_by_theta * theta_linear + log_d_by_effect * effects[log_d_effects] - log_d_at_mode;
    }
    for (i in 1:n_alpha) {
      real shrinkage = 1;
      if (n_scaled_sets > 0) {
        real own_rise = element(rise, set_of_alpha[i]);
        theta[i] += own_rise * alpha_growth[i];
        shrinkage = exp(-own_rise);
        jacobian += -own_rise;
      }
      if (gap_bend[i] > 0) {
        theta[i] = floors[i] + shrinkage * positive_jacobian((theta[i] - floors[i]) / gap_bend[i], gap_bend[i]);
      } else {
        theta[i] *= shrinkage;
      }
    }
  }
}
model {
  vector[n_priors] value = prior_map * theta;
  if (n_rescaled > 0) {
    vector[n_rescaled] log_factors = log_d_map * theta;
    for (i in 1:n_rescaled) {
      value[i] *= exp(log_factors[i]);
      target += log_factors[i];
    }
  }
  for (i in 1:n_priors) {
    target += prior_lupdf(value[i] | prior_kind[i], prior_arguments[i]);
  }
  for (s in 1:(concentration > 0 ? n_sets : 0)) {
    if (threshold_edge[s + 1] > threshold_edge[s]) {
      target += dirichlet_thresholds(to_array_1d(value[(threshold_edge[s] + 1):threshold_edge[s + 1]]),
                                     family, link, concentration);
    }
  }
  if (n_spaced > 0) {
    array[n_spaced] real gaps = to_array_1d(gap_map * theta);
    for (s in 1:n_spaced_sets) {
      target += log_normal_shares(gaps[(spaced_edge[s] + 1):spaced_edge[s + 1]], log_gap_sd);
    }
  }
  for (s in 1:n_sd) {
    real log_scale = is_rescaled_sd[s] ? log_user_scale * theta : 0;
    target += log_scale
              + prior_lupdf(prior_sds[s] * exp(log_scale) | prior_kind[n_priors + s], prior_arguments[n_priors + s]);
  }
  target += step_prior + group_prior;

  array[n_thresholds] real thresholds = to_array_1d(basis * theta[1:n_alpha]);

  // Each predictor is made for all cells at once, since Stan would copy a chunk's part of the data.
  vector[N] every_eta = x * theta_linear[(n_alpha + 1):(n_alpha + n_b)];
  vector[has_disc * N] every_log_d;
  if (has_disc) {
    every_log_d = x_disc * theta_linear[(P - n_disc + 1):P];
  }
  if (has_offset) {
    every_eta += x_offset;
  }
  if (n_smooth > 0) {
    every_eta += x_smooth * effects[1:n_smooth];
  }
  if (n_disc_smooth > 0) {
    every_log_d += x_disc_smooth * effects[(n_smooth + 1):(n_smooth + n_disc_smooth)];
  }
  vector[n_sums] sums;
  if (n_sums > 0) {
    sums = csr_matrix_times_vector(n_sums, n_effects, sum_value, sum_column, sum_row_start, effects);
  }
  for (g in 1:n_groups) {
    if (g <= n_eta_groups && has_slopes[g]) {
      every_eta += sums[value_of[g]];
    } else if (g <= n_eta_groups) {
      every_eta += effects[value_of[g]];
    } else if (has_slopes[g]) {
      every_log_d += sums[value_of[g]];
    } else {
      every_log_d += effects[value_of[g]];
    }
  }

  for (c in 1:n_chunks) {
    int n = edge[c, K + 1];
    int first = cells_before[c] + 1;
    int last = cells_before[c] + n;
    int before = threshold_edge[set_of[c]];
    int n_tau = threshold_edge[set_of[c] + 1] - before;
    array[n_tau] real tau = segment(thresholds, before + 1, n_tau);

    int is_plain = 0;
    if (plain_logit) {
      is_plain = logit_form_is_safe(family, every_eta[first:last], tau);
    }
    if (is_plain) {
      target += dot_product(power_of_u[first:last], every_eta[first:last])
                + logit_log_likelihood(family, edge[c], count[first:last], every_eta[first:last], tau);
    } else {
      vector[n] eta = every_eta[first:last];
      array[n_tau] vector[n_cs] b_cs;
      if (n_cs > 0) {
        for (k in 1:n_tau) {
          b_cs[k] = theta_linear[cs_at[before + k]];
        }
      }
      vector[has_disc * n] d;
      if (has_disc) {
        d = exp(every_log_d[first:last]);
      }
      target += log_likelihood(family, link, edge[c], count[first:last], eta, tau,
                               x_cs[first:last], b_cs, d);
    }
  }
}
generated quantities {
  vector[n_estimates] estimates = to_estimates * theta;
  for (i in 1:(n_estimates - n_disc_estimates)) {
    estimates[i] *= exp(log_user_scale * theta);
  }
}
