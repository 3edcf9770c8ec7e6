"""The one sentence that the user most needs after a change to the lesson."""

from napari_wsi_trust.teaching.lesson import TaughtSlide
from napari_wsi_trust.teaching.messages import Learnt
from napari_wsi_trust.viewer.teach.notebook import Notebook
from napari_wsi_trust.wording import either


def advice_after(learnt: Learnt, notebook: Notebook, slide: TaughtSlide | None, remark: str) -> tuple[str, bool]:
    """Return the sentence, and whether it tells of a problem."""
    if problem := notebook.trouble or " ".join(learnt.problems):
        return problem, True
    if slide and slide.strokes and slide.strokes[-1] in learnt.on_glass:
        return "Your last stroke is on glass, so it teaches nothing; paint on tissue.", True
    untaught = [name for name in notebook.lesson.names if name not in learnt.taught]
    if remark:
        return remark, False
    if not notebook.lesson.classes:
        return "Click Add class, and name a kind of tissue.", False
    if not learnt.taught:
        return "Choose a class by its number, and paint a few strokes on it. A double click renames a class.", False
    if len(learnt.taught) == 1:
        return f"Only {learnt.taught[0]} has strokes; paint a second class, and the map appears.", False
    return (f"The map has no {either(untaught)}, since you have not painted any." if untaught else ""), False
