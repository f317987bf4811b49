// Kinds: 0 flat, 1 normal, 2 student_t, 3 logistic, 4 gamma, 5 lognormal.
real prior_lpdf(real value, int kind, data array[] real arguments) {
  real answer = 0;
  if (kind == 1) {
    answer = normal_lupdf(value | arguments[1], arguments[2]);
  } else if (kind == 2) {
    answer = student_t_lupdf(value | arguments[1], arguments[2], arguments[3]);
  } else if (kind == 3) {
    answer = logistic_lupdf(value | arguments[1], arguments[2]);
  } else if (kind == 4) {
    answer = gamma_lupdf(value | arguments[1], arguments[2]);
  } else if (kind == 5) {
    answer = lognormal_lupdf(value | arguments[1], arguments[2]);
  }
  return answer;
}

// The density of the gaps, given their sum, when their logarithms are normal about a common mean. It is a
// logistic-normal distribution of their shares (Aitchison and Shen 1980), up to a constant.
real log_normal_shares(array[] real gaps, data real log_gap_sd) {
  array[size(gaps)] real logs = log(gaps);
  real centre = mean(logs);
  real total = log(sum(gaps)) - sum(logs);
  for (value in logs) {
    total -= 0.5 * square((value - centre) / log_gap_sd);
  }
  return total;
}

// The density of the thresholds when the category probabilities p are Dirichlet(a), up to a constant.
// |dp / dtau| is prod f in a cumulative model, and prod p * prod f / (F (1 - F)) in the others.
real dirichlet_thresholds(vector tau, int family, int link, data real a) {
  int n = rows(tau);
  array[2] vector[n] log_side;
  for (side in 1:2) {
    log_side[side] = log_tail(link, side, tau);
  }
  real total = 0;
  for (k in 1:n) {
    total += log_density(link, tau[k]);
  }
  if (family == 1) {
    total += (a - 1) * (log_side[1][1] + log_side[2][n]);
    if (n > 1 && a != 1) {
      total += (a - 1) * sum(log_between(link, tau[1:(n - 1)], tau[2:n]));
    }
  } else {
    total -= sum(log_side[1]) + sum(log_side[2]);
    if (family == 2) {
      total += a * (sum(log_side[1]) + sum(cumulative_sum(log_side[2])));
    } else {
      vector[n + 1] log_weight = append_row(0, cumulative_sum(log_side[2] - log_side[1]));
      total += a * (sum(log_weight) - (n + 1) * log_sum_exp(log_weight));
    }
  }
  return total;
}

// stanc inlines no overloaded function, and inlining this one would add a third to the compile time.
real dirichlet_thresholds(array[] real tau, int family, int link, data real a) {
  return dirichlet_thresholds(to_vector(tau), family, link, a);
}

// The LKJ density of a correlation matrix, with the Jacobian from its Cholesky factor L.
real lkj_of_factor(matrix L, real shape) {
  real total = 0;
  for (a in 2:rows(L)) {
    total += (rows(L) - a + 2 * shape - 2) * log(L[a, a]);
  }
  return total;
}

// The SD of loadings' r, where r has these SDs and L is the Cholesky factor of its correlations.
real sd_of_combination(data row_vector loadings, array[] real sds, matrix L) {
  real variance = 0;
  for (b in 1:rows(L)) {
    real loading = 0;
    for (c in b:rows(L)) {
      loading += loadings[c] * sds[c] * L[c, b];
    }
    variance += square(loading);
  }
  return sqrt(variance);
}

// Adds this precision to that of the mean of J effects, J / sd^2, and leaves their differences as they are.
real mean_held_near_zero(real average, real sd, data real precision, int J) {
  return 0.5 * (log1p(precision * square(sd) / J) - precision * square(average));
}

// Element a of precision * r, for each of a term's J levels. `precision` holds its lower triangle.
// The term's effects follow `before` others, and lie by coefficient, then by level.
vector precision_times(array[,] real precision, int correlated, int a, vector effects, int before, int J) {
  vector[J] total = fma(segment(effects, before + (a - 1) * J + 1, J), precision[a, a], 0.0);
  for (b in 1:(correlated ? size(precision) : 0)) {
    if (b != a) {
      total = fma(segment(effects, before + (b - 1) * J + 1, J), precision[max(a, b), min(a, b)], total);
    }
  }
  return total;
}
