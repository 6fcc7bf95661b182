import html

import matplotlib
import pytest

from slopewise import SlopewiseError
from slopewise.api.pictures import picture_format, save_figure
from slopewise.present.figures import label, new_figure, rendered


def test_figures_leave_global_settings_alone_and_show_in_notebooks():
    before = dict.copy(matplotlib.rcParams)
    figure, axes = new_figure(2, 1, title="Two")
    assert len(axes) == 2
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict.copy(matplotlib.rcParams) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [r"$\frac{$", r"a\$b$c", "_hidden"])
def test_a_label_shows_as_typed_in_a_legend(text):
    figure, (axes,) = new_figure()
    axes.plot([0, 1], label=label(text))
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert f"{text}</text>" in html.unescape(rendered(figure, "svg").decode())


def test_labels_spell_out_controls_and_keep_both_ends_of_a_long_name():
    assert label("a\x1b\nb") == r"a\x1b\nb"
    assert label("start" + "x" * 500 + "end", 13) == "startxxx…xend"


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_extension_picks_the_format(tmp_path, name, start):
    save_figure(new_figure()[0], tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(("name", "cause"), [("a.csv", "format"), ("a", "format"), ("no/a.png", "no folder")])
def test_a_bad_path_is_refused_before_any_drawing(tmp_path, name, cause):
    with pytest.raises(SlopewiseError, match=cause):
        picture_format(tmp_path / name)
