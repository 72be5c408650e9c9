#include "kernel/command.h"

#include <stdlib.h>

#include "core/error.h"

afc_status command_add(command_list *list, command c, const uint64_t *words) {
  c.first_word = list->words.count;
  TRY(vector_append(&list->words, words, c.word_count));
  return vector_push(&list->commands, c);
}

void command_list_free(command_list *list) {
  free(list->commands.at);
  free(list->words.at);
}

afc_status command_call(device *d, const command *c, uint64_t *words, workspace scratch) {
  uint64_t *outputs = words + c->call.input_count;
  call_memory memory = {(void **)words, (void **)outputs, c->call.may_overwrite,
                        c->call.is_fast_math, scratch};
  return c->call.library->run(d, outputs + c->call.output_count, &memory);
}
