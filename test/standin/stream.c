/* Streams. Work waits in its stream until something that depends on it must finish, which is the
 * latest that a GPU could run it. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

CUstream all_streams;
static uint64_t last_stream_id, last_ticket;

void append_work(work_list *list, const work *item) {
  work *copy = standin_allocate(sizeof *copy);
  *copy = *item;
  copy->next = NULL;
  copy->ticket = ++last_ticket;
  if (item->payload)
    copy->payload =
        memcpy(standin_allocate(item->payload_bytes), item->payload, item->payload_bytes);
  *(list->count++ ? &list->last->next : &list->first) = copy;
  list->last = copy;
}

void drop_first_work(work_list *list) {
  work *item = list->first;
  list->first = item->next;
  list->count--;
  free(item->payload);
  free(item);
}

/* ---- Running ---- */

static bool run_work(const work *item, bool block) {
  switch (item->kind) {
  case WORK_KERNEL: run_grid(item->kernel.code, item->payload, item->kernel.size); return true;
  case WORK_COPY:
    memcpy(item->copy.to, item->copy.from ? item->copy.from : item->payload, item->copy.bytes);
    return true;
  case WORK_FILL: memset(item->fill.to, item->fill.byte, item->fill.bytes); return true;
  case WORK_ROUTINE: item->routine(item->payload); return true;
  case WORK_WAIT: return run_until(item->awaited, block);
  case WORK_HOST_FUNCTION:
    if (block)
      item->host.function(item->host.data);
    return block;
  }
  return true;
}

/* The stream whose first work comes before `place`, if any. */
static CUstream stream_behind(mark place) {
  for (CUstream stream = all_streams; stream; stream = stream->next)
    if (stream->id == place.stream_id)
      return stream->queued.first && stream->queued.first->ticket <= place.ticket ? stream : NULL;
  return NULL;
}

bool has_reached(mark place) { return !stream_behind(place); }

bool run_until(mark place, bool block) {
  for (CUstream stream; (stream = stream_behind(place)); drop_first_work(&stream->queued))
    if (!run_work(stream->queued.first, block))
      return false;
  return true;
}

mark end_of_stream(CUstream stream) { return (mark){stream->id, last_ticket}; }

CUresult finish_stream(CUstream stream) {
  if (is_capturing(stream))
    return invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  run_until(end_of_stream(stream), true);
  return CUDA_SUCCESS;
}

void finish_all_streams(void) {
  for (CUstream stream = all_streams; stream; stream = stream->next)
    run_until(end_of_stream(stream), true);
}

/* ---- Queueing ---- */

static bool is_default(CUstream stream) { return stream == stream->context->default_stream; }

/* The default stream and the blocking streams of its context wait for each other. */
static bool waits_implicitly(CUstream stream, CUstream other) {
  return stream->context == other->context && stream->blocking && other->blocking &&
         is_default(stream) != is_default(other);
}

CUresult submit(CUstream stream, const work *item) {
  if (stream->capture.status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (is_capturing(stream)) {
    append_work(&stream->capture.captured, item);
    return CUDA_SUCCESS;
  }
  for (CUstream other = all_streams; other; other = other->next)
    if (waits_implicitly(stream, other) && other->queued.first)
      append_work(&stream->queued, &(work){.kind = WORK_WAIT, .awaited = end_of_stream(other)});
  append_work(&stream->queued, item);
  while (stream->queued.count > machine.queue_depth)
    run_until((mark){stream->id, stream->queued.first->ticket}, true);
  return CUDA_SUCCESS;
}

static CUstream new_stream(bool blocking) {
  CUstream stream = standin_allocate(sizeof *stream);
  *stream = (struct CUstream_st){.next = all_streams,
                                 .context = current_context(),
                                 .id = ++last_stream_id,
                                 .blocking = blocking};
  return all_streams = stream;
}

CUresult resolve_stream(CUstream *stream) {
  CUcontext context = current_context();
  static _Thread_local CUstream of_thread;
  if (*stream == CU_STREAM_PER_THREAD)
    *stream = of_thread = of_thread ? of_thread : new_stream(true);
  if (!*stream || *stream == CU_STREAM_LEGACY) {
    if (!context->default_stream)
      context->default_stream = new_stream(true);
    *stream = context->default_stream;
    for (CUstream other = all_streams; other; other = other->next)
      if (waits_implicitly(*stream, other) && is_capturing(other))
        return invalidate_capture(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return CUDA_SUCCESS;
  }
  for (CUstream known = all_streams; known; known = known->next)
    if (known == *stream)
      return CUDA_SUCCESS;
  standin_abort("stream %p was destroyed or never made", (void *)*stream);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
  ENTER(NEEDS_CONTEXT);
  *phStream = new_stream(!(Flags & CU_STREAM_NON_BLOCKING));
  live_resources[STANDIN_STREAMS]++;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  if (is_default(hStream))
    return CUDA_ERROR_INVALID_HANDLE;
  TRY(finish_stream(hStream));
  CUstream *link = &all_streams;
  while (*link != hStream)
    link = &(*link)->next;
  *link = hStream->next;
  free(hStream);
  live_resources[STANDIN_STREAMS]--;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
  ENTER(UNSAFE_IN_CAPTURE);
  TRY(resolve_stream(&hStream));
  return finish_stream(hStream);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  return submit(hStream, &(work){.kind = WORK_HOST_FUNCTION, .host = {fn, userData}});
}
