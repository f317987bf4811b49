// The same models as ordfit samples, written for reading: the user's units, one row at a time, and no
// change of variables. Every group term has two coefficients, of which the second may be unused.
functions {
  real F(int link, real z) {
    if (link == 1) return inv_logit(z);
    if (link == 2) return Phi(z);
    if (link == 3) return inv_cloglog(z);
    if (link == 4) return exp(-exp(-z));
    return 0.5 + atan(z) / pi();
  }

  vector category_probabilities(int family, int link, vector z) {
    int K = rows(z) + 1;
    vector[K] p = ones_vector(K);
    for (k in 1:(K - 1)) {
      if (family == 1) {
        p[k] -= 1 - F(link, z[k]);
        p[k + 1] = 1 - F(link, z[k]);
      } else if (family == 4) {
        p[k + 1] = p[k] * F(link, -z[k]) / (1 - F(link, -z[k]));
      } else {
        real stop = family == 2 ? F(link, z[k]) : 1 - F(link, -z[k]);
        p[k + 1] = p[k] * (1 - stop);
        p[k] *= stop;
      }
    }
    return p / sum(p);
  }
}
data {
  int family;  // cumulative, sratio, cratio, acat
  int link;
  int N;
  int K;
  array[N] int y;
  vector[N] x;
  vector[N] x_cs;  // zeros when unused, as are the next two
  vector[N] x_disc;
  vector[N] x_offset;
  int center;
  int terms;
  int levels;
  array[terms, N] int level;
  array[terms] int used_levels;
  array[terms] int coefficients;
  array[terms] int correlated;
}
parameters {
  vector[K - 1] threshold;
  real b;
  vector[K - 1] b_cs;
  real b_disc;
  array[terms] vector[2] sds;
  array[terms] real cor;
  array[terms, levels] vector[2] r;
}
model {
  threshold - center * (mean(x) * b + mean(x_cs) * b_cs) ~ student_t(4, 0.5, 3);
  b ~ normal(0.1, 2);
  b_cs ~ logistic(0, 1.5);
  b_disc ~ cauchy(0, 0.5);
  for (t in 1:terms) {
    int Q = coefficients[t];
    matrix[2, 2] correlation = [[1, cor[t]], [cor[t], 1]];
    sds[t][1:Q] ~ gamma(2, 1.5);
    if (correlated[t]) correlation ~ lkj_corr(2.5);
    for (j in 1:used_levels[t]) {
      r[t, j][1:Q] ~ multi_normal(zeros_vector(Q), quad_form_diag(correlation, sds[t])[1:Q, 1:Q]);
    }
  }
  for (i in 1:N) {
    real eta = x[i] * b + x_offset[i];
    for (t in 1:terms) eta += r[t, level[t, i]][1] + r[t, level[t, i]][2] * x[i];
    y[i] ~ categorical(category_probabilities(family, link, exp(x_disc[i] * b_disc) * (threshold - eta - x_cs[i] * b_cs)));
  }
}
