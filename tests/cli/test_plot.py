import numpy as np
import pytest
from matplotlib.image import imread

from fastclf.cli.metrics import Evaluation
from fastclf.cli.plot import draw, save_plot


def evaluated(classes, truth):
    evaluation = Evaluation(classes)
    proba = np.random.default_rng(0).dirichlet(np.ones(len(classes)), len(truth))
    evaluation.update(np.array(truth), np.log(proba))
    return evaluation


def test_the_panels_show_the_evaluation():
    evaluation = evaluated(["no", "_yes"], [0, 1, 1] * 30)
    confusion, calibration, roc = draw(evaluation).axes
    assert [int(text.get_text()) for text in confusion.texts] == evaluation.confusion.ravel().tolist()
    np.testing.assert_array_equal(calibration.lines[-1].get_data(), evaluation.calibration_curve())
    np.testing.assert_array_equal(roc.lines[-1].get_data(), evaluation.roc_curves()[1])
    assert roc.get_legend().texts[0].get_text() == f"_yes: AUC {evaluation.roc_auc:.4f}"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("classes", "truth"),
    [([r"$\nosuch$", "$5_$^"], [0, 1]), (["猫", "x" * 300, "a\nb"], [0, 0]), (range(40), range(40))],
)
def test_any_labels_can_be_drawn(tmp_path, classes, truth):
    save_plot(evaluated(classes, truth), tmp_path / "report.png")
    assert imread(tmp_path / "report.png").std() > 0.05


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="unknown picture format"):
        save_plot(evaluated("ab", [0, 1]), tmp_path / "report.txt")
    assert not list(tmp_path.iterdir())


def test_long_labels_are_slanted_to_end_at_their_ticks():
    figure = draw(evaluated([letter * 20 for letter in "abc"], [0, 1, 2]))
    figure.draw_without_rendering()
    confusion = figure.axes[0]
    for tick, label in enumerate(confusion.get_xticklabels()):
        box = label.get_window_extent()
        assert box.height > box.width
        assert box.x1 == pytest.approx(confusion.transData.transform((tick, 0))[0], abs=10)
