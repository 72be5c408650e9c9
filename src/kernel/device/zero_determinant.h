/* Whether a small matrix's determinant is exactly 0, by the method of kernel/singularity.c, with
 * two primes whose products fit in 64 bits. Those who paste its body define `most_elements`. */
int has_zero_determinant(const double *numbers, int side, int parts) {
  typedef unsigned long long word;
  for (volatile int round = 0; round < 2; round++) { /* volatile keeps the loops rolled */
    const word prime = round ? 998244353 : 1004535809;
    const word imaginary_unit = round ? 911660635 : 483363861;
    word residues[most_elements] = {0};
    for (volatile int i = 0; i < side * side * parts; i++) {
      union {
        double number;
        word bits;
      } x = {numbers[i]};
      word exponent = x.bits << 1 >> 53, power = 2;
      word r = ((x.bits << 12 >> 12) | (word)(exponent > 0) << 52) % prime;
      for (exponent += !exponent; exponent; exponent /= 2, power = power * power % prime)
        r = exponent % 2 ? r * power % prime : r;
      r = (x.bits >> 63 ? prime - r : r) * (i % parts ? imaginary_unit : 1);
      residues[i / parts] = (residues[i / parts] + r) % prime;
    }
    int pivot = 0;
    for (volatile int k = 0; k < side && pivot < side; k++) {
      const word *own = residues + k * side;
      for (pivot = 0; pivot < side && !own[pivot];)
        pivot++;
      for (volatile int later = k + 1; later < side && pivot < side; later++) {
        const word times = prime - residues[later * side + pivot];
        for (volatile int i = 0; i < side; i++)
          residues[later * side + i] =
              (residues[later * side + i] * own[pivot] + own[i] * times) % prime;
      }
    }
    if (pivot < side)
      return 0;
  }
  return 1;
}
