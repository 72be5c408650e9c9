"""The memory of this process, for peers whose allocators keep no count."""

import ctypes
import re
from pathlib import Path


def resident_bytes(field: str) -> int:
    """VmRSS is the present size, and VmHWM the peak."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def reset_resident_peak() -> None:
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # brings the high-water mark down
