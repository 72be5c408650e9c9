/* What a context keeps of the safetensors files that it has read. */
#ifndef AFC_INTEROP_SAFETENSORS_H
#define AFC_INTEROP_SAFETENSORS_H

typedef struct known_files known_files;

void known_files_free(known_files *files);

#endif
