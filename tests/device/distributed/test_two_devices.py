from pathlib import Path

from environments import with_two_devices
from processes import run_python


def test_two_devices(tmp_path):
    checks = Path(__file__).with_name("two_devices.py")
    source = f"import runpy; runpy.run_path({str(checks)!r}, run_name='__main__')"
    assert run_python(source, KEEL_FALLBACK="error", **with_two_devices(tmp_path)) == "done"
