/* Whether a small matrix's determinant is exactly 0, by the method of kernel/singularity.c, with
 * two primes whose products fit in 64 bits. ops/elimination.c makes its body part of a map. */
bool has_zero_determinant(const double *numbers, int side, int parts) {
  for (volatile int round = 0; round < 2; round++) { /* volatile keeps the loops rolled */
    const uint64_t prime = round ? 998244353 : 1004535809;
    const uint64_t imaginary_unit = round ? 911660635 : 483363861;
    uint64_t residues[16] = {0};
    for (volatile int i = 0; i < side * side * parts; i++) {
      union {
        double number;
        uint64_t bits;
      } x = {numbers[i]};
      uint64_t exponent = x.bits << 1 >> 53, power = 2;
      uint64_t r = ((x.bits << 12 >> 12) | (uint64_t)(exponent > 0) << 52) % prime;
      for (exponent += !exponent; exponent; exponent /= 2, power = power * power % prime)
        r = exponent % 2 ? r * power % prime : r;
      r = (x.bits >> 63 ? prime - r : r) * (i % parts ? imaginary_unit : 1);
      residues[i / parts] = (residues[i / parts] + r) % prime;
    }
    int pivot = 0;
    for (volatile int k = 0; k < side && pivot < side; k++) {
      const uint64_t *own = residues + k * side;
      for (pivot = 0; pivot < side && !own[pivot];)
        pivot++;
      for (volatile int later = k + 1; later < side && pivot < side; later++) {
        const uint64_t times = prime - residues[later * side + pivot];
        for (volatile int i = 0; i < side; i++)
          residues[later * side + i] =
              (residues[later * side + i] * own[pivot] + own[i] * times) % prime;
      }
    }
    if (pivot < side)
      return false;
  }
  return true;
}
