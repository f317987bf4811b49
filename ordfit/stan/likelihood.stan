// The log likelihood of one chunk of cells. Families: 1 cumulative, 2 sequential, 3 adjacent categories.
// In each of them F(z) is the chance of the lower outcome at a threshold, with z = d (tau - eta).
//
// Cells are sorted by category: category k is the run from `edge[k] + 1` to `edge[k + 1]`.

// The logit link with no `cs` or `disc` needs one exponential for each cell. With u = e^eta and t = e^tau,
// F = t / (u + t) and 1 - F = u / (u + t), so every probability is a power of u over a polynomial in u.
// The caller adds the powers of u, which are linear in eta.
real logit_log_likelihood(int family, array[] int edge, data vector count, vector eta, array[] real tau) {
  int K = size(tau) + 1;
  int n = rows(eta);
  vector[n] u = exp(eta);
  real total = 0;
  if (family == 1) {
    for (k in 1:K) {
      int a = edge[k] + 1;
      int b = edge[k + 1];
      if (b >= a) {
        if (k == 1 || k == K) {
          total -= dot_product(count[a:b], log(u[a:b] + exp(tau[min(k, K - 1)])));
          if (k == 1) {
            total += sum(count[a:b]) * tau[1];
          }
        } else {
          // u (high - low) / ((u + high) (u + low))
          real low = exp(tau[k - 1]);
          real high = exp(tau[k]);
          total += sum(count[a:b]) * log(high - low)
                   - dot_product(count[a:b], log(fma(u[a:b] + (high + low), u[a:b], high * low)));
        }
      }
    }
  } else if (family == 2) {
    for (k in 1:(K - 1)) {
      int a = edge[k] + 1;
      if (n >= a) {
        total += sum(segment(count, a, edge[k + 1] - edge[k])) * tau[k]
                 - dot_product(count[a:n], log(u[a:n] + exp(tau[k])));
      }
    }
  } else {
    // P(k) is proportional to u^(k - 1) / (t[1] ... t[k - 1]); Horner's rule sums these over k.
    array[K] real log_weight;
    log_weight[1] = 0;
    for (k in 2:K) {
      log_weight[k] = log_weight[k - 1] - tau[k - 1];
      total += sum(segment(count, edge[k] + 1, edge[k + 1] - edge[k])) * log_weight[k];
    }
    vector[n] normaliser = rep_vector(exp(log_weight[K]), n);
    for (k in 1:(K - 1)) {
      normaliser = fma(normaliser, u, exp(log_weight[K - k]));
    }
    total -= dot_product(count, log(normaliser));
  }
  return total;
}

// Whether no term of that form can overflow or underflow.
int logit_form_is_safe(int family, vector eta, array[] real tau) {
  real farthest = fmax(max(tau), -min(tau));
  int safe;
  if (family == 3) {
    safe = (tight_bound(eta) + farthest) * size(tau) < 600;
  } else {
    safe = loose_bound(eta) + farthest < 300;
  }
  return safe;
}

// z at one threshold for cells a to b. `cs` has no columns, and `d` no elements, in a model without them.
vector distance_to(real tau, vector b_cs, int a, int b, vector eta, data matrix cs, vector d) {
  vector[b - a + 1] z = tau - eta[a:b];
  if (cols(cs) > 0) {
    z -= cs[a:b] * b_cs;
  }
  if (rows(d) > 0) {
    z .*= d[a:b];
  }
  return z;
}

real log_likelihood(int family, int link, array[] int edge, data vector count, vector eta,
                    array[] real tau, data matrix cs, array[] vector b_cs, vector d) {
  int K = size(tau) + 1;
  int n = rows(eta);
  real total = 0;
  if (family == 3) {
    // With odds o[k] of k + 1 against k, P(y) = o[1] ... o[y - 1] / (1 + o[1] (1 + o[2] (1 + ...))).
    vector[n] log_normaliser = 0 * eta;
    for (j in 1:(K - 1)) {
      int k = K - j;
      vector[n] z = distance_to(tau[k], b_cs[k], 1, n, eta, cs, d);
      vector[n] log_odds = -z;
      if (link != 1) {
        for (side in 1:2) {
          vector[n] log_p = log_tail(link, side, z);
          if (side == 1) {
            log_odds = log_p;
          } else {
            log_odds = log_p - log_odds;
          }
        }
      }
      vector[n] log_rest = log_odds + log_normaliser;
      log_normaliser = softplus(log_rest);
      if (edge[k + 1] < n) {
        total += dot_product(count[(edge[k + 1] + 1):n], log_odds[(edge[k + 1] + 1):n]);
      }
    }
    total -= dot_product(count, log_normaliser);
  } else {
    for (k in 1:(K - 1)) {
      // Side 1 is the cells that stop at threshold k, and side 2 those that pass it.
      for (side in 1:2) {
        int a = edge[k + side - 1] + 1;
        int b = side == 1 ? edge[k + 1] : n;
        int outermost = k == (side == 1 ? 1 : K - 1);
        if (b >= a && (family == 2 || outermost || side == 1)) {
          vector[b - a + 1] z = distance_to(tau[k], b_cs[k], a, b, eta, cs, d);
          if (family == 2 || outermost) {
            total += dot_product(count[a:b], log_tail(link, side, z));
          } else {
            vector[b - a + 1] low = distance_to(tau[k - 1], b_cs[k - 1], a, b, eta, cs, d);
            total += dot_product(count[a:b], log_between(link, low, z));
          }
        }
      }
    }
  }
  return total;
}
