// The steps that points of the Mandelbrot set take to escape, a point a thread.

// Laid out as in texts.c.
struct arguments {
  const float *re, *im;
  int *steps;
  int n, limit;
};

extern "C" __global__ void escape(arguments in) {
  int at = blockIdx.x * blockDim.x + threadIdx.x, steps = 0;
  if (at >= in.n)
    return;
  float re = in.re[at], im = in.im[at], x = 0, y = 0;
  for (; steps < in.limit && x * x + y * y <= 4; steps++) {
    float next = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next;
  }
  in.steps[at] = steps;
}
