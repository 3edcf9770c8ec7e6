"""Show or name your lab, and list what is validated there."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.api.arguments import model_folder


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's options."""
    command.add_argument("name", nargs="?", metavar="NAME", help="the lab's new name, as your sheets spell the site")
    command.add_argument("--add", type=Path, metavar="FILE", help="a colleague's validation.json")
    command.add_argument("--model", metavar="DIR", help="show this model's tasks, with what its training validated")


def run(options: Namespace) -> int:
    """Print the lab's name, and then its validations."""
    from napari_wsi_trust.lab import current_lab, name_lab
    from napari_wsi_trust.verdict.standing import add_validations, standings, validations_in_words

    earlier = current_lab()
    lab = earlier if options.name is None else name_lab(options.name)
    lines = add_validations(options.add) if options.add else []
    if options.model:
        lines += [each.words for each in standings(model_folder(options.model), lab)]
    elif not options.add:
        lines += validations_in_words(lab) or ["No validation has been run here; see `wsi-trust validate`."]
    if lab != earlier:
        lines.append(f"What was trained or validated under the name {earlier} holds only under that name.")
    print(f"Lab: {lab}", *lines, sep="\n")
    return 0
