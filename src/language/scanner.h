/* Cuts a text into Python's tokens, and reads the list of names that it starts with. */
#ifndef AFC_LANGUAGE_SCANNER_H
#define AFC_LANGUAGE_SCANNER_H

#include "core/error.h"

enum { MAX_TEXT_BYTES = 1 << 16 };

typedef struct token {
  enum { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_WORD, TOKEN_SYMBOL } kind;
  int start, length;
  afc_array number;
} token;

/* After its first failure, every token is the end. */
typedef struct scanner {
  const char *text;
  token token;
  afc_status status;
} scanner;

/* Refuses NULL, and a text that is too long, which it does not read to its end. */
afc_status text_measure(const char *text, size_t *length);

scanner scanner_begin(const char *text);
void scanner_next(scanner *s);

/* Whether the token is this symbol or name. The second then moves on. */
bool scanner_sees(const scanner *s, const char *spelling);
bool scanner_takes(scanner *s, const char *spelling);

#define scanner_refuse(s, at, failure, ...) \
  ((s)->status == AFC_OK ? scanner_stop(s, at, fail(failure, __VA_ARGS__)) : (void)0)
void scanner_stop(scanner *s, int at, afc_status status);

/* Refuses the token. */
void scanner_expected(scanner *s, const char *wanted);

/* Checks that the token can name a variable. */
bool scanner_sees_variable(scanner *s);

/* Reads "a, b:", for so many arrays, and stays at the colon. `add` says whether a name is new. */
void scanner_read_names(scanner *s, size_t count, bool (*add)(void *state, token name),
                        void *state);

/* For "%.*s". */
#define TOKEN_TEXT(s, t) ((t).length < 60 ? (t).length : 60), (s)->text + (t).start

/* Adds to the last error the line of the text, and a mark under its byte `at`. */
void mistake_point_at(const char *text, int at);

typedef struct suggestion {
  const char *unknown, *nearest;
  int unknown_length, nearest_length, distance;
} suggestion;

suggestion suggestion_for(const char *unknown, int length);

/* Takes the name if it is a near miss, and nearer than all before it. */
void suggestion_consider(suggestion *s, const char *name, int length);

/* The same for each of a list such as "left right". */
void suggestion_consider_words(suggestion *s, const char *list);

/* The end of a message: "; did you mean 'sqrt'?", or nothing. */
typedef struct suggestion_text {
  char chars[96];
} suggestion_text;
suggestion_text suggestion_format(const suggestion *s);

#endif
