#ifndef AFC_LANGUAGE_PARSER_H
#define AFC_LANGUAGE_PARSER_H

#include "language/script.h"

/* Parses a text of this length, for so many arrays. */
afc_status script_parse(const char *text, size_t length, size_t array_count, script **parsed);
void script_free(script *s);

#endif
