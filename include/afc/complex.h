/* Complex numbers. They fuse like any others, and follow C and NumPy on branch cuts, signed zeros
 * and infinities. They have no order, so what needs one gives AFC_ERROR_DTYPE. So does a cast to a
 * real number, which would lose the imaginary part. */
#ifndef AFC_COMPLEX_H
#define AFC_COMPLEX_H

#include <afc/array.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A literal, as Python's 2j. Beside f16, bf16, f32 or c64 it gives c64, and otherwise c128. */
afc_array afc_imaginary(double value);

/* From two real parts, which broadcast. One may be a literal. It is c64 if f32 holds both. */
afc_array afc_complex(afc_array real, afc_array imag);

/* The parts. Those of a real array are itself and zeros. */
afc_array afc_real(afc_array a);
afc_array afc_imag(afc_array a);

/* The conjugate. A real array stays as it is. */
afc_array afc_conj(afc_array a);

/* atan2(imag, real), from -pi to pi. */
afc_array afc_angle(afc_array a);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
