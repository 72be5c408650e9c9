/* What the contexts of one process share, kept usable across fork(). */
#ifndef AFC_CORE_PROCESS_H
#define AFC_CORE_PROCESS_H

#include <afc/afc.h>
#include <pthread.h>

/* Guards the process-wide tables. It is held briefly, and never to evaluate a known expression. */
void process_lock(void);
void process_unlock(void);

/* With the lock held: sleeps until another thread calls process_notify(). */
void process_wait(void);
void process_notify(void);

/* Changes in the child of a fork, where the parent's threads and GPU are gone. */
unsigned process_generation(void);

/* How many cores the calling thread may use. */
int process_cores(void);

/* Starts a thread that leaves signals to the host program's own threads. */
afc_status process_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* On a clock that only goes forward. */
double process_seconds(void);

#endif
