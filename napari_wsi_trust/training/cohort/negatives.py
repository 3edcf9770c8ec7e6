"""Which of a task's terms state an absence. Nothing is guessed: a term that is not plain is asked about."""

import re
from collections.abc import Sequence

from napari_wsi_trust.wording import canonical

#: What `--negative` takes for tasks that have no negative term.
NO_NEGATIVE = "none"

# A term is plain only if all of it is made of these words, so any other wording or language is asked about.
_DISEASE = (
    r"(\w*(carcinoma|sarcoma|blastoma|cytoma|glioma)|adenoma|melanoma|lymphoma|mesothelioma|seminoma|cancer|tumou?r"
    r"|malignant|malignancy|neoplasia|neoplasm|neoplastic|dysplasia|metastasis|metastases)"
)
_KIND = (
    r"(invasive|metastatic|ductal|lobular|squamous|basal|renal|cell|clear|papillary|chromophobe|small|large|urothelial"
    r"|hepatocellular|mucinous|serous|tubular|villous|high|low|grade|lung|breast|colon|colorectal|prostate|gastric)"
)
_TISSUE = r"(tissue|mucosa|epithelium|skin|lung|breast|colon|prostate|kidney|liver|lymph|node|nos)"
_FINDING = rf"({_KIND} )*{_DISEASE}( in situ)?( nos)?"
PLAIN_FINDING = re.compile(rf"{_FINDING}( or {_FINDING})*")
PLAIN_NEGATIVE = re.compile(
    rf"(benign|normal|healthy)( {_TISSUE})*|negative|{NO_NEGATIVE}"
    rf"|(negative for |no evidence of |non? ?){_DISEASE}( {_TISSUE})*|{_DISEASE} free"
)
# Such a term is likelier an absence than a finding, so naming another negative does not settle it.
BEGINS_AS_NEGATIVE = re.compile(rf"(benign|normal)[ _,](?!.*({_DISEASE}|atypi|\bwith\b))")


def is_negative(term: str, named: Sequence[str]) -> bool:
    """Say whether a term is plainly an absence, or the user named it as one."""
    return bool(PLAIN_NEGATIVE.fullmatch(_words(term))) or canonical(term) in map(canonical, named)


def unclear_terms(terms: Sequence[str], named: Sequence[str]) -> list[str]:
    """Return those of one task's terms that the user has yet to call a negative or not."""
    answers = set(map(canonical, named))
    unclear = [term for term in terms if not is_negative(term, named) and not PLAIN_FINDING.fullmatch(_words(term))]
    if NO_NEGATIVE in answers:
        return []
    if answers.intersection(map(canonical, terms)):
        return [term for term in unclear if BEGINS_AS_NEGATIVE.match(canonical(term))]
    return unclear


def _words(term: str) -> str:
    """A hyphen counts as a space only between two words: a closing one may be a minus."""
    return " ".join(re.sub(r"[_,.]|(?<=\w)-(?=\w)", " ", canonical(term)).split())
