/* The text of single elements, as NumPy writes them. */
#ifndef AFC_INTEROP_PRINT_ELEMENT_H
#define AFC_INTEROP_PRINT_ELEMENT_H

#include <afc/afc.h>

enum { NUMBER_TEXT_BYTES = 48, ELEMENT_TEXT_BYTES = 2 * NUMBER_TEXT_BYTES + 2 };

/* Real numbers are all written in one style, so that their columns line up. */
typedef struct number_style {
  afc_dtype dtype;
  const char *data;
  int stride;  /* in bytes */
  bool scalar; /* the array has no dimensions, and is written as Python writes a number */
  bool is_part, is_imaginary; /* of complex numbers */
  bool scientific;
  bool wide_exponent;  /* three digits, not two */
  int left, right;     /* the widths before the decimal point, and from it on */
  int fraction_digits; /* the most that any element has */
} number_style;

typedef struct element_style {
  number_style real, imaginary; /* the second only for complex numbers */
} element_style;

element_style element_style_for(afc_dtype dtype, const void *data, int64_t count, bool scalar);

/* Writes element `index` of the style's data. */
void element_format(const element_style *style, int64_t index, char out[ELEMENT_TEXT_BYTES]);

#endif
