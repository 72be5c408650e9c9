/* Events: places in a stream. The device's clock ticks once for each piece of work queued. */
#include "driver.h"

#include <stdlib.h>

/* The header renames this one; programs that also run on older drivers use the first name. */
#undef cuEventElapsedTime

static const float MILLISECONDS_PER_TICK = 1e-4F;

struct CUevent_st {
  CUevent next;
  CUcontext context;
  bool timed, recorded, captured, queried;
  mark place;
};

/* The driver owns its events, so those that a broken device cannot destroy are no leak. */
static CUevent all_events;

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
  ENTER(NEEDS_CONTEXT);
  *phEvent = standin_allocate(sizeof **phEvent);
  **phEvent = (struct CUevent_st){.next = all_events,
                                  .context = current_context(),
                                  .timed = !(Flags & CU_EVENT_DISABLE_TIMING)};
  all_events = *phEvent;
  live_resources[STANDIN_EVENTS]++;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
  ENTER(NEEDS_CONTEXT);
  CUevent *link = &all_events;
  while (*link && *link != hEvent)
    link = &(*link)->next;
  if (!*link)
    return CUDA_ERROR_INVALID_HANDLE;
  *link = hEvent->next;
  free(hEvent);
  live_resources[STANDIN_EVENTS]--;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  if (!hEvent || hEvent->context != hStream->context)
    return CUDA_ERROR_INVALID_HANDLE;
  TRY(submit(hStream, &(work){.kind = WORK_WAIT})); /* waits for nothing, but has a ticket */
  hEvent->recorded = true;
  hEvent->captured = is_capturing(hStream);
  hEvent->queried = false;
  hEvent->place = end_of_stream(hStream);
  return CUDA_SUCCESS;
}

/* Gives `error` for an event recorded during a capture, which ends that capture's validity. */
static CUresult check_event(CUevent event, CUresult error) {
  if (!event)
    return CUDA_ERROR_INVALID_HANDLE;
  if (!event->captured)
    return CUDA_SUCCESS;
  for (CUstream stream = all_streams; stream; stream = stream->next)
    if (stream->id == event->place.stream_id && is_capturing(stream))
      invalidate_capture(stream, error);
  return error;
}

CUresult cuEventQuery(CUevent hEvent) {
  ENTER(UNSAFE_IN_CAPTURE);
  TRY(check_event(hEvent, CUDA_ERROR_CAPTURED_EVENT));
  /* The first query finds the work still queued; polling lets it run. */
  bool done = hEvent->queried ? run_until(hEvent->place, false) : has_reached(hEvent->place);
  hEvent->queried = true;
  return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent) {
  ENTER(UNSAFE_IN_CAPTURE);
  TRY(check_event(hEvent, CUDA_ERROR_CAPTURED_EVENT));
  run_until(hEvent->place, true);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_event(hStart, CUDA_ERROR_CAPTURED_EVENT));
  TRY(check_event(hEnd, CUDA_ERROR_CAPTURED_EVENT));
  if (!hStart->recorded || !hEnd->recorded || !hStart->timed || !hEnd->timed)
    return CUDA_ERROR_INVALID_HANDLE;
  if (!has_reached(hStart->place) || !has_reached(hEnd->place))
    return CUDA_ERROR_NOT_READY;
  int64_t ticks = (int64_t)hEnd->place.ticket - (int64_t)hStart->place.ticket;
  *pMilliseconds = (float)ticks * MILLISECONDS_PER_TICK;
  return CUDA_SUCCESS;
}

/* A capture that spans several streams is not modelled. */
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  TRY(check_event(hEvent, CUDA_ERROR_NOT_SUPPORTED));
  if (Flags)
    return CUDA_ERROR_INVALID_VALUE;
  if (is_capturing(hStream))
    return invalidate_capture(hStream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  return submit(hStream, &(work){.kind = WORK_WAIT, .awaited = hEvent->place});
}
