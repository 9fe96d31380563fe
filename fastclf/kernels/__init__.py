"""The mathematics that runs as compiled code, written in the terms of `fastclf.machinery`."""
