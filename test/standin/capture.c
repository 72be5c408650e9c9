/* Stream capture, with CUDA's rules on what may be called meanwhile. */
#include "driver.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_capturing(CUstream stream) {
  return stream->capture.status != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult invalidate_capture(CUstream stream, CUresult error) {
  stream->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  return error;
}

static bool restricts_this_thread(CUstream stream) {
  if (!is_capturing(stream) || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
    return false;
  if (pthread_equal(stream->capture.thread, pthread_self()))
    return stream->capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return stream->capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult check_unsafe_call(void) {
  for (CUstream stream = all_streams; stream; stream = stream->next)
    if (restricts_this_thread(stream))
      return invalidate_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(NEEDS_INIT);
  CUstreamCaptureMode previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  *captureStatus = hStream->capture.status;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  if (hStream == hStream->context->default_stream)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (is_capturing(hStream))
    return CUDA_ERROR_ILLEGAL_STATE;
  hStream->capture.status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  hStream->capture.mode = mode;
  hStream->capture.thread = pthread_self();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  if (!is_capturing(hStream))
    return CUDA_ERROR_ILLEGAL_STATE;
  bool is_valid = hStream->capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  *phGraph = is_valid ? new_graph(&hStream->capture.captured) : NULL;
  clear_work(&hStream->capture.captured);
  hStream->capture.status = CU_STREAM_CAPTURE_STATUS_NONE;
  return *phGraph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
