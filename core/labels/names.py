"""What the name of a class means: the kind of cover that it stands for, in English or Korean.

A name is either *the* name of a kind, such as "Broad-leaved forest", or names only a part of it, such as "Oak".
The words come from NLCD, CORINE, ESA WorldCover, Dynamic World, Copernicus' forest layers, MODIS, FLAIR, EGIS and
Korea's forest-type map. The two forest types are also known in French, German and Spanish.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from .tables import folded

DECIDUOUS, CONIFEROUS, MIXED, FOREST = "deciduous", "coniferous", "mixed", "forest"
NON_FOREST, OTHER, UNKNOWN = "non-forest", "other", "unknown"
FOREST_KINDS = (DECIDUOUS, CONIFEROUS, MIXED, FOREST)

# Words that may stand beside the name of a kind without narrowing it.
_FILLERS = r"\b(areas?|zones?|land|cover(ed)?|class|type|all|the|and|or)\b"
_WOODS = r"forest(s|ed)?|wood(s|lands?|ed)?|trees?|stands?|canopy|산림(지역)?|숲|임지|입목지|수목|나무"
_BROADLEAF = (
    r"broad ?lea(f|fed|ved|ves)|hardwoods?|활엽(수림|수|림)?|feuillus?|laub(wald|holz|bäume)|frondosas|latifoliadas"
)
_NEEDLELEAF = (
    r"con[ií]f[eè]r(s|ous|es?|as)?|needle ?lea(f|fed|ved|ves)|softwoods?|침엽(수림|수|림)?|résineux"
    r"|nadel(wald|holz|bäume)"
)
_BROADLEAF_TREES = (
    r"oaks?|quercus|beech|fagus|birch|betula|maples?|acer|aspen|poplars?|populus|alder|alnus|chestnut|willows?"
    r"|salix|fraxinus|eucalypt(us)?|[de]bf|참나무|상수리|신갈|자작나무|오리나무|밤나무|아까시|포플러|벚나무"
    r"|박달나무|물푸레|서어나무|때죽나무|호두나무|백합나무|느티나무|층층나무|고로쇠|가시나무|녹나무|굴거리|황칠|후박|새덕이|사스레피"
)
_CONIFER_TREES = (
    r"pines?|pinus|spruces?|picea|firs?|abies|larch|larix|cedars?|cypress|hemlock|tsuga|juniper|pseudotsuga"
    r"|[de]nf|소나무|잣나무|낙엽송|곰솔|전나무|편백|삼나무|가문비|비자나무"
)
_NO_FOREST = rf"(non|not|no|un) ?({_WOODS})|no bosque|treeless|unstocked|비산림|무립목지|비임지"
# In these patterns English words stand alone, while a Korean one may be part of a longer word.
_WORD = r"(?<![a-z])(?:{})(?![a-z])"


@dataclass(frozen=True)
class _Kind:
    name: str
    whole: str  # a pattern for the names of the whole kind
    parts: str = ""  # a pattern for further words that show a name to be a part of it


# The first kind that has a word in a name wins. So "Deciduous shrub" and "Woody wetlands" are not forest,
# "Deciduous needleleaf" is coniferous, and "Evergreen broadleaf" belongs with the other broadleaves.
_KINDS = (
    _Kind(
        UNKNOWN,
        r"unknown|no ?data|un(labell?ed|classified|classifiable|defined)|not classified|ignored?|void|^outside$"
        r"|미분류|불명|모름",
        r"clouds?|shadows?|unsure|uncertain|구름|그림자",
    ),
    _Kind(
        NON_FOREST,
        _NO_FOREST,
        r"clear ?cuts?|cleared|felled|deforest(ed|ation)|burn(t|ed)|non ?veget\w+|벌채|미립목|제지",
    ),
    _Kind(
        "wetland",
        r"wetlands?|습지",
        r"(salt)?marsh(es)?|swamps?(?! forest)|fens?|(peat ?)?bogs?|flooded vegetation|salines"
        r"|(inter)?tidal|salt|갯벌|염전",
    ),
    _Kind(
        "shrub",
        r"shrub(s|lands?)?|scrub|brush(wood)?|bush(es)?|관목(림|덤불)?",
        r"moor(s|lands?)?|heath(er|lands?)?|sclerophyllous",
    ),
    _Kind(
        "crop",
        r"crop(s|lands?)?|agricultur(e|al)|farm(land)?|cultivated|농업(지역)?|농경지|경작지|농지",
        r"arable|orchards?|vineyards?|fruit|olive|rice|paddy|fields?|cultivation|irrigated|plou?(gh|w)ed|agro"
        r"|greenhouses?|fallow|논|밭|과수원|재배|목장",
    ),
    _Kind(CONIFEROUS, _NEEDLELEAF, _CONIFER_TREES),
    _Kind(DECIDUOUS, rf"{_BROADLEAF}|deciduous|낙엽수림?", _BROADLEAF_TREES),
    _Kind(CONIFEROUS, r"evergreens?|상록수림?"),
    _Kind(MIXED, rf"^mixed$|mixed ?({_WOODS})|({_WOODS}) mixed|(침활 ?)?혼[효합]림|mischwald"),
    _Kind(
        "built",
        r"urban|built( ?up)?|developed|settlements?|artificial( surfaces?|$)|시가화(건조)?(지역)?|시가지|도시",
        r"buildings?|roads?|streets?|rail(way)?s?|roofs?|hous(es?|ing)|residential|industrial|commercial|(air)?ports?"
        r"|harbour|(im)?pervious|paved|pavement|asphalt|concrete|transport|facilit(y|ies)|infrastructure|sites?"
        r"|suburban|solar|mixed use|sports?|cars?"
        r"|건물|도로|철도|주거|공업|상업|교통|시설|공항|항만|혼합지역|운동장|문화",
    ),
    _Kind(FOREST, _WOODS, r"bamboo|mangroves?|plantations?|ligneous|죽림|대나무"),
    _Kind(
        "water",
        r"(open |permanent )?water( ?bod(y|ies))?|수역|수계|^물$",
        r"(fresh|salt|sea)water|waters|rivers?|streams?|lakes?|ponds?|reservoirs?|sea|ocean|lagoons?|estuar(y|ies)|pools?"
        r"|수체|하천|호소|호수|저수지|바다|내륙수|해양수",
    ),
    _Kind(
        "grass",
        r"grass(es|lands?)?|herbaceu?ous( vegetation)?|초지|초원",
        r"pastures?|meadows?|hay|lawns?|golf|cemetery|sedge|lichens?|moss|tundra|rangeland|low vegetation"
        r"|savannas?|steppe|잔디|골프장|묘지",
    ),
    _Kind(
        "bare",
        r"bare( soil| ground)?|barren|나(대)?지",
        r"soil|sands?|rocks?|cliff|beach(es)?|dunes?|riverbank|sparse(ly)?|desert|quarry|mining"
        r"|sediment|natural material|암벽|바위|해변|모래|강기슭|채광",
    ),
    _Kind("snow", r"(perennial )?(snow|ice)( snow| ice)?", r"glaciers?|빙하"),
    _Kind(OTHER, r"others?|rest|background|autres?|sonstiges?|otr[oa]s?|기타|그 ?외|배경"),
)


@dataclass(frozen=True)
class Meaning:
    """What a name stands for."""

    kind: str = ""  # empty for a name that is not known
    is_whole: bool = False  # it names the whole kind, and not just a part

    @property
    def within(self) -> tuple[str, ...]:
        """The kinds that include this one, narrowest first and beginning with its own."""
        if self.kind in ("", UNKNOWN):
            return ()
        if self.kind in FOREST_KINDS:
            return tuple(dict.fromkeys((self.kind, FOREST, OTHER)))
        if self.kind == OTHER:
            return OTHER, NON_FOREST
        return tuple(dict.fromkeys((self.kind, NON_FOREST, OTHER)))


UNLABELLED = Meaning(UNKNOWN, is_whole=True)  # "No data" and the like, which is no class


def plain(name: str) -> str:
    """A name as it is compared: without case, punctuation or a number in front. A mere number gives "".

    >>> plain("3.1.1 Broad-leaved forest"), plain("Class 4")
    ('broad leaved forest', '')
    """
    words = re.sub(r"[\W_]+", " ", folded(name)).strip()
    if re.fullmatch(r"(class|value|category)? ?[\d ]*", words):
        return ""
    return re.sub(r"^(\d+ )+", "", words)


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning:
    """The kind of cover that a name stands for.

    >>> meaning("Evergreen Forest"), meaning("소나무")
    (Meaning(kind='coniferous', is_whole=True), Meaning(kind='coniferous', is_whole=False))
    """
    words = " ".join(re.sub(_FILLERS, " ", plain(name)).split())
    kind = next((kind for kind in _KINDS if _has(kind.whole, words) or _has(kind.parts, words)), None)
    if kind is None:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # as in ConiferousForest
        return Meaning() if spaced == name else meaning(spaced)
    if kind.name in (DECIDUOUS, CONIFEROUS) and _names_both_types(words):
        return Meaning(MIXED, is_whole=True)
    rest = re.sub(_WORD.format(kind.whole), "", words)
    if kind.name in FOREST_KINDS:
        rest = re.sub(_WORD.format(_WOODS), "", rest)
    return Meaning(kind.name, is_whole=not rest.strip())


def _has(pattern: str, words: str) -> bool:
    return bool(pattern and re.search(_WORD.format(pattern), words))


def _names_both_types(words: str) -> bool:
    """True of "Conifer and broadleaf" and "Oak-pine", but not of "Evergreen oak" or "Deciduous conifer"."""
    broadleaf, conifer = f"{_BROADLEAF}|{_BROADLEAF_TREES}", f"{_NEEDLELEAF}|{_CONIFER_TREES}"
    if _has("mixed", words):
        broadleaf += "|deciduous"
        conifer += "|evergreen"
    return _has(broadleaf, words) and _has(conifer, words)


def identity(name: str) -> str:
    """A key that is the same for all names of one class, and empty for no name.

    >>> identity("Hardwood") == identity("활엽수림") == identity("Deciduous forest") != identity("Oak")
    True
    """
    found = meaning(name)
    return found.kind if found.is_whole else plain(name)
