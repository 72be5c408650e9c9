/* Scaled dot-product attention. */
#ifndef AFC_ATTENTION_H
#define AFC_ATTENTION_H

#include <afc/array.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct afc_attention_options {
  /* Zeroed: none. Bools say what is seen, and floats are added. It broadcasts to the scores. */
  afc_array mask;
  double scale; /* 0: one over the root of q's last extent */
  bool causal;  /* the last query sees every key, and each one before it a key fewer */
  /* Zeroed: all. Else an integer with no axes: only so many keys and values exist, and the rest may
   * hold anything. */
  afc_array keys;
} afc_attention_options;

/* softmax(scale * q @ k.mT) @ v, of (..., heads, length, width). k and v may have fewer heads, each
 * for a run of q's, and the axes before the heads broadcast. The scores are never stored, and
 * halves add up in f32. A query that sees nothing gives zeros. */
afc_array afc_attention(afc_array q, afc_array k, afc_array v, afc_attention_options options);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
