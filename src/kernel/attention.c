#include "kernel/attention.h"

#include <inttypes.h>

#include "core/integers.h"

extern const char embedded_kernel_basics[], embedded_kernel_attention[];

static void generate(const target *t, const void *constants, program *p, tiling *tile) {
  t->attention->generate(t, constants, p, tile);
}

const kernel_call attention_call = {
    {.name = "attention"}, sizeof(attention_constants) / sizeof(int64_t), generate};

int64_t attention_items(const attention_kernel *k) {
  return attention_heads(&k->layout) *
         ceil_div(attention_rows(&k->layout), k->constants.tile_rows) *
         ceil_div(k->constants.types.value_width, k->constants.tile_columns);
}

void attention_write(const attention_constants *c, device_code code, program *p) {
  static const char *const names[] = {[ATTEND_IN_TILES] = "tiles",
                                      [ATTEND_FEW_ROWS] = "few_rows",
                                      [ATTEND_HALVES] = "halves",
                                      [MERGE_SPLITS] = "merge"};
  const attention_types *t = &c->types;
  snprintf(p->name, sizeof p->name, "afc_attention_%s_%s", names[c->method],
           afc_dtype_name(t->dtype));
  snprintf(p->details, sizeof p->details, "%s", "the merge of its splits");
  if (c->method != MERGE_SPLITS)
    snprintf(p->details, sizeof p->details, "%" PRId64 " queries by %" PRId64 " keys at a time%s",
             c->tile_rows, c->tile_keys, c->is_split ? ", split" : "");
  const struct {
    const char *name;
    int64_t value;
  } constants[] = {{"INDEX_BITS", 64},
                   {"WIDTH", t->width},
                   {"VALUE_WIDTH", t->value_width},
                   {"PART_WIDTH", t->value_width + PART_EXTRA},
                   {"IS_F64", t->dtype == AFC_F64},
                   {"IS_BF16", t->dtype == AFC_BF16 || t->key_dtype == AFC_BF16},
                   {"HAS_MASK", t->mask_dtype != NO_MASK},
                   {"ALIGNED", t->is_aligned},
                   {"SPLIT", c->is_split},
                   {"MERGES", c->method == MERGE_SPLITS},
                   {"TILE_ROWS", c->tile_rows},
                   {"TILE_KEYS", c->tile_keys},
                   {"TILE_COLUMNS", c->tile_columns}};
  text *out = &p->source;
  for (int i = 0; i < COUNT_OF(constants); i++)
    text_printf(out, "#define %s %" PRId64 "\n", constants[i].name, constants[i].value);
  text_printf(out,
              "#define KERNEL_NAME %s\n#define QUERY %s\n#define KEY %s\n#define MASK_ITEM %s\n",
              p->name, dtype_table[t->dtype].memory_type, dtype_table[t->key_dtype].memory_type,
              dtype_table[t->mask_dtype == NO_MASK ? AFC_BOOL : t->mask_dtype].memory_type);
  p->prelude_start = out->chars.count;
  text_printf(out, "%s%s%s", embedded_kernel_basics, code.prelude, code.math);
  p->prelude_end = out->chars.count;
  text_printf(out, "%s%s%s%s", embedded_kernel_attention, code.helpers, code.skeleton, code.entry);
}
