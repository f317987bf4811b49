// The links, on vectors. Codes: 1 logit, 2 probit, 3 cloglog, 4 loglog, 5 cauchit.
//
// Each quantity has a quick form, and a form that stays exact where the quick one would overflow or
// underflow. The choice comes before either is evaluated, since one infinity on the autodiff tape
// turns the whole gradient into NaN. `min`, `max` and indexing by element would each take a vector
// out of struct-of-arrays form, so bounds come from norms and clamps from `abs`. stanc pastes an
// argument wherever the function uses it, so quick forms pass names and not expressions.

// The link G with G(z) = 1 - F(-z).
int mirror(int link) {
  return link == 3 ? 4 : link == 4 ? 3 : link;
}

// No element is larger than this in size. The 8-norm is close to the largest; the 2-norm is cheaper.
real tight_bound(vector z) {
  return pow(dot_self(square(square(z))) + 1, 0.125);
}

real loose_bound(vector z) {
  return sqrt(dot_self(z) + 1);
}

// min(z, 0)
vector negative_part(vector z) {
  return 0.5 * (z - abs(z));
}

// log(1 + z). Stan's `log1p` is not SIMD, and stanc would substitute it for the plain expression.
vector log_one_plus(vector z) {
  return log(z - (-1.0));
}

// log(1 + e^z)
vector softplus(vector z) {
  vector[rows(z)] answer = z;
  if (loose_bound(z) < 600) {
    answer = log_one_plus(exp(z));
  } else {
    vector[rows(z)] low = negative_part(z);
    vector[rows(z)] high = z - low;
    answer = high + log_one_plus(exp(low - high));
  }
  return answer;
}

// Past -30, log Phi(z) = -z^2/2 - log(-z) + log(1 - z^-2 + 3z^-4 - 15z^-6 + 105z^-8) + c to twelve digits.
// The two pieces are each held constant on the other's side of -30, and added.
vector exact_log_Phi(vector z) {
  vector[rows(z)] beyond = negative_part(z + 30);
  vector[rows(z)] far = 30 - beyond;
  vector[rows(z)] w = inv(square(far));
  real w30 = 1.0 / 900;
  real at_30 = log((1 - w30 * (1 - w30 * (3 - w30 * (15 - 105 * w30)))) / 30) - 450;
  return log(0.5 * erfc((beyond - z) / sqrt2()))
         + log((1 - w .* (1 - w .* (3 - w .* (15 - 105 * w)))) ./ far) - 0.5 * square(far) - at_30;
}

// log(1 - exp(-e^z)), which to double precision is z below -40, and 0 above 5.
vector log_inv_cloglog(vector z) {
  int n = rows(z);
  vector[n] held = z;
  int extreme = loose_bound(z) > 600;
  if (extreme) {
    held = 5 + negative_part(z - 5) - negative_part(z + 40);
  }
  vector[n] answer = log(-expm1(-exp(held)));
  if (extreme) {
    answer += negative_part(z + 40);
  }
  return answer;
}

// log(atan2(y, x) / pi) for y > 0, by the half-angle formula, which does not cancel at small angles.
vector log_angle(vector y, vector x) {
  return log(atan(y ./ (sqrt(square(x) + square(y)) + x)) * (2 / pi()));
}

// log F(z)
vector log_below(int link, vector z) {
  vector[rows(z)] answer = z;
  if (link == 1) {
    vector[rows(z)] against = -z;
    answer = -softplus(against);
  } else if (link == 2) {
    if (tight_bound(z) < 35) {
      answer = log(0.5 * erfc(z * -sqrt(0.5)));
    } else {
      answer = exact_log_Phi(z);
    }
  } else if (link == 3) {
    answer = log_inv_cloglog(z);
  } else if (link == 4) {
    answer = -exp(-z);
  } else {
    answer = log_angle(0 * z + 1, -z);
  }
  return answer;
}

// log(F(high) - F(low))
vector log_between(int link, vector low, vector high) {
  int n = rows(low);
  vector[n] gap = high - low;
  vector[n] answer = gap;
  if (link == 1) {
    // F(high) - F(low) = F(high) F(-low) (1 - e^-gap)
    if (loose_bound(low) + loose_bound(high) < 600) {
      answer = log((1 - exp(-gap)) ./ ((exp(-high) + 1) .* (exp(low) + 1)));
    } else {
      answer = log1m_exp(-gap) + log_inv_logit(high) + log_inv_logit(-low);
    }
  } else if (link == 2) {
    // By symmetry the interval can lie in the lower tail, where the difference does not cancel.
    vector[n] twice_middle = abs(low + high);
    vector[n] near = twice_middle - gap;
    vector[n] far = twice_middle + gap;
    if (tight_bound(near) < 70) {
      answer = log(0.5 * (erfc(near * sqrt(0.125)) - erfc(far * sqrt(0.125))));
    } else {
      vector[n] log_near = exact_log_Phi(-0.5 * near);
      answer = log_near + log1m_exp(exact_log_Phi(-0.5 * far) - log_near);
    }
  } else if (link == 5) {
    answer = log_angle(gap, low .* high + 1);
  } else {
    // For cloglog this is exp(-e^low) F(log(e^high - e^low)); loglog is its mirror image.
    vector[n] start = low;
    if (link == 4) {
      start = -high;
    }
    vector[n] log_mass = start + gap + log_one_plus(-exp(-gap));
    answer = log_inv_cloglog(log_mass) - exp(start);
  }
  return answer;
}

// log f(z), up to a constant
real log_density(int link, real z) {
  real answer;
  if (link == 1) {
    answer = log_inv_logit(z) + log1m_inv_logit(z);
  } else if (link == 2) {
    answer = -0.5 * square(z);
  } else if (link == 3) {
    answer = z - exp(z);
  } else if (link == 4) {
    answer = -z - exp(-z);
  } else {
    answer = -log1p(square(z));
  }
  return answer;
}

// log F(z) on side 1, and log(1 - F(z)) on side 2
vector log_tail(int link, int side, vector z) {
  vector[rows(z)] toward = z;
  if (side == 2) {
    toward = -z;
  }
  return log_below(side == 1 ? link : mirror(link), toward);
}

// log((1 - F(z)) / F(z))
vector log_odds_above(int link, vector z) {
  int n = rows(z);
  vector[n] answer = z;
  int quick = link == 1;
  if (link == 2) {
    quick = tight_bound(z) < 25;
  } else if (link == 5) {
    quick = loose_bound(z) < 1e4;
  }
  if (!quick) {
    for (side in 1:2) {
      vector[n] log_p = log_tail(link, side, z);
      if (side == 1) {
        answer = log_p;
      } else {
        answer = log_p - answer;
      }
    }
  } else if (link == 1) {
    answer = -z;
  } else if (link == 2) {
    answer = log(erfc(z * sqrt(0.5)) ./ erfc(z * -sqrt(0.5)));
  } else {
    vector[n] angle = atan(z);
    answer = log((pi() / 2 - angle) ./ (pi() / 2 + angle));
  }
  return answer;
}
