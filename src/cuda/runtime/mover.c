#include "cuda/runtime/mover.h"

#include "cuda/generate/skeleton.h"
#include "cuda/runtime/while_node.h"

extern const char embedded_cuda_moves[];

enum { THREADS = 256, PACKETS = 4, PACKET_BYTES = 16 };

void cuda_describe_mover(device *base, mover_kind kind, mover *m) {
  bool ends_pass = kind == MOVER_ENDING_PASS;
  if (ends_pass && !can_loop((cuda_device *)base))
    return;
  m->block_bytes = (int64_t)THREADS * PACKETS * PACKET_BYTES;
  memcpy(&m->tiling, &(gpu_tiling){.threads = THREADS}, sizeof(gpu_tiling));
  program *p = &m->program;
  snprintf(p->name, sizeof p->name, "%s", ends_pass ? "afc_end_pass" : "afc_move");
  snprintf(p->details, sizeof p->details, "copies and fills");
  text_printf(&p->source,
              "#define KERNEL_NAME %s\n#define ENDS_PASS %d\n#define MAX_MOVES %d\n"
              "#define THREADS %d\n#define PACKETS %d\n%s",
              p->name, ends_pass, MAX_MOVES, THREADS, PACKETS, embedded_cuda_moves);
}
