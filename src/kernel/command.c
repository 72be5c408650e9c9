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
