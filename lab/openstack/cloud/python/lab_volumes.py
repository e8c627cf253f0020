"""Cinder's fake driver, which by itself would attach a volume to copy an image onto it."""

from cinder.tests import fake_driver


class NoData(fake_driver.FakeLoggingVolumeDriver):
    def clone_image(self, *_: object) -> tuple[None, bool]:
        return None, True
