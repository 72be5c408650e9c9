/* The CPU as a target of the planner: each function goes to the skeleton of its schedule. */
#ifndef AFC_CPU_GENERATE_GENERATE_H
#define AFC_CPU_GENERATE_GENERATE_H

#include "kernel/target.h"

/* Fills in all but the target's name and its compiler. */
void cpu_target_init(target *t);

extern const struct convolution_methods cpu_convolutions;

#endif
