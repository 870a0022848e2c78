import numpy as np

from crackqa.report.overlay import aligned

from pavements import tile, window


def test_the_twin_is_laid_out_as_the_image_and_the_overlap_is_outlined():
    frame = tile(0, 320)
    own, twin = (
        np.asarray(window(frame, 0, 0, 200)),
        np.asarray(window(frame, 100, 0, 200))[:, ::-1],
    )
    first, second = aligned(own, twin, np.array([[-1, 0, 1.5], [0, 1, 0], [0, 0, 1]]))
    assert (first[5:-5, 105:-5] == second[5:-5, 105:-5]).all()
    assert (first[:, :95] == own[:, :95]).all()
    assert np.ptp(second[:, :95], axis=(0, 1)).max() == 0
    assert first[50, 100].tolist() == second[50, 100].tolist() == [255, 176, 0]


def test_a_very_thin_picture_is_still_drawn():
    thin = np.zeros((3, 2000, 3), "uint8")
    assert [one.shape for one in aligned(thin, thin, np.eye(3))] == [(1, 200, 3)] * 2
