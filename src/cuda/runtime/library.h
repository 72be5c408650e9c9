/* Finds functions in a library that is opened at run time, so that one binary runs with or without
 * a GPU. */
#ifndef AFC_CUDA_RUNTIME_LIBRARY_H
#define AFC_CUDA_RUNTIME_LIBRARY_H

#include <dlfcn.h>

/* Expands first: CUDA's headers map a name to its current version, as in cuMemAlloc_v2. */
#define SYMBOL_NAME(function) SYMBOL_TEXT(function)
#define SYMBOL_TEXT(function) #function

#define DECLARE_FUNCTION(function) __typeof__(function) *function;

/* Sets table->function from `library`, and `missing` to its name if it is not there. */
#define FIND_FUNCTION(function)                                                    \
  table->function = (__typeof__(function) *)dlsym(library, SYMBOL_NAME(function)); \
  missing = table->function ? missing : SYMBOL_NAME(function);

#endif
