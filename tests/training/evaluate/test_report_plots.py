"""The report's plots, on scores that are unusual."""

from wx_training.evaluate.report_plots import draw_spectra


def test_the_spectrum_of_a_field_that_is_the_same_everywhere_is_drawn():
    flat = [1.0, 0.0, 0.0, 0.0]
    rows = [{"lead_hours": 6, "wavenumbers": [0, 12, 24, 36], "model": flat, "truth": flat}]
    assert draw_spectra(rows).startswith("data:image/")
