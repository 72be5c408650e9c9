// A kernel that does nothing: launching it is the least that any call on a GPU can cost.
extern "C" __global__ void nothing() {}
