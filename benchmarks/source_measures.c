/* Cμ, hμ and E of the two-parameter source on a grid, by 32 / min(p, q) terms of each series.
   The recurrence steps LANES terms at a time, so that it is vectorised, as the logarithms are. */
#include <math.h>

#define LANES 16
#define MOST_TERMS 4096

struct sums { double complexity, entropy, moment; };

/* If this is inlined, gcc 12 does not vectorise it. */
__attribute__((noinline)) static struct sums summed(const double *a, const double *b, int terms, double q) {
    double complexity = 0, entropy = 0, moment = 0;
    for (int n = 0; n < terms; n++) {
        double weight = a[n] + b[n] + 1e-300, flow = q * b[n] + 1e-300, term = flow * log(flow);
        complexity -= weight * log(weight), entropy -= term, moment -= (n + 1) * term;
    }
    return (struct sums){complexity, entropy, moment};
}

void source_measures(const double *ps, const double *qs, long count, double *out) {
    /* The chances of being in A and in B after n ones. */
    _Alignas(64) double a[MOST_TERMS], b[MOST_TERMS];
    for (long k = 0; k < count * count; k++) {
        double p = ps[k / count], q = qs[k % count], rate = p * q / (p + q);
        int terms = ((int)(32 / fmin(p, q)) + 7) & ~7;
        double aa = 1, ab = 0, bb = 1;
        for (int n = 0; n < LANES; n++) {
            a[n] = rate * aa, b[n] = rate * ab;
            ab = aa * p + ab * (1 - q), aa *= 1 - p, bb *= 1 - q;
        }
        for (int n = LANES; n < terms; n++) {
            a[n] = a[n - LANES] * aa;
            b[n] = a[n - LANES] * ab + b[n - LANES] * bb;
        }
        struct sums s = summed(a, b, terms, q);
        out[k] = s.complexity / M_LN2;
        out[count * count + k] = (s.entropy + rate * log(rate)) / M_LN2;
        out[2 * count * count + k] = (2 * s.complexity - s.moment) / M_LN2;
    }
}
