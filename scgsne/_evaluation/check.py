"""Where one map departs from its data: by cell, by island and bridge, by group and by pair of groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from .._fast.runtime.workers import Once
from .bridges import Bridge, find_bridges
from .confounders import n_samples_seen, sole_sample
from .contacts import STRETCHED_SHARE, TOUCHING_EDGES, Contacts, entries, members, shortest_lines, tally
from .islands import Islands
from .picture import LEAST_ISLAND, Picture
from .survey import ROUNDING, Populations, Survey, parted
from .trust import Radii, global_trust, local_trust, stretched_edges

MAX_GROUPS = 2000  # two million pairs
_WIDE_GAP = 6  # in gaps that just show; maps are meant to draw one between related types, so a false one must be wide
_SCATTERED_SHARE = 0.2  # so many flung cells tear a group, islands or not
_PIECE_SHARE, _LEADING_SHARE = 0.05, 0.4  # of a group, or of a false island; fewer are cells with the wrong label
_LEAST_PIECE = 20  # cells; a smaller chip is a false island, but leaves its group whole
_INVOLVED_SHARE, _MOST_NAMED = 0.1, 3  # of an island, or of a side of a bridge
_LEAST_FELLOWS = 3  # neighbours with a cell's own label, without which it does not stand for its group


@dataclass(frozen=True)
class MapCheck:
    """`scgsne.tl.check_map` documents the tables."""

    labels: pd.Categorical
    local: np.ndarray
    global_: np.ndarray
    among_strangers: float
    island: pd.Categorical  # of each cell
    islands: pd.DataFrame
    bridges: pd.DataFrame
    bridge_cells: dict[str, np.ndarray]
    bridge_sides: dict[str, np.ndarray]  # 0 or 1 for each of those cells
    groups: pd.DataFrame
    pairs: pd.DataFrame
    scale: float  # map distance for a unit of data distance
    centres: np.ndarray  # of each group on the map
    tears: np.ndarray  # the two ends of a line from each false island to where it belongs
    gaps: np.ndarray  # the same across each false gap

    @classmethod
    def run(
        cls,
        survey: Survey,
        embedding: np.ndarray,
        labels: pd.Categorical | None,
        seed: int,
        samples: pd.Categorical | None = None,
    ) -> Self:
        """Every category of `labels` must have a cell."""
        drawn = Survey(embedding, survey.workers)
        # The picture and the bridges are mostly found on one thread, so other work runs beside each.
        picturing = Once(lambda: Picture.of(drawn))
        survey.workers.run([lambda: survey.lengths, picturing])
        labels, picture = survey.clusters(seed) if labels is None else labels, picturing()

        def cells_and_islands() -> tuple[np.ndarray, np.ndarray, Islands, Radii, np.ndarray]:
            lengths = drawn.lengths_to(survey.nearest)  # of the data's edges, on the map
            radii, is_stretched = Radii.of(survey, drawn, lengths), stretched_edges(drawn, lengths)
            islands = Islands.judge(survey, drawn, picture, is_stretched, seed)  # before what threads can share
            scores = local_trust(drawn, radii, seed), global_trust(survey.points, embedding, seed, survey.workers)
            return *scores, islands, radii, is_stretched

        bridging, rest = Once(lambda: find_bridges(survey, drawn, picture)), Once(cells_and_islands)
        survey.workers.run([rest, bridging])
        (found, among_strangers), (local, global_, islands, radii, is_stretched) = bridging(), rest()
        bridges = {f"bridge{number}": bridge for number, bridge in enumerate(found, 1)}
        island = pd.Categorical.from_codes(islands.of_cell, [f"island{n + 1}" for n in range(len(islands.verdicts))])

        codes = labels.codes.astype(np.intp)
        grouped = Populations(np.flatnonzero(codes >= 0), codes[codes >= 0])
        n_pieces, is_torn = _pieces(survey, islands, codes, grouped.sizes)
        is_flung = radii.is_flung | ((islands.of_cell < 0) & (is_stretched.mean(axis=1) >= STRETCHED_SHARE))
        is_scattered = grouped.means(is_flung) >= np.maximum(_SCATTERED_SHARE, LEAST_ISLAND / grouped.sizes)
        groups = {
            "n_cells": grouped.sizes,
            "local": grouped.means(local),
            "global": grouped.means(global_),
            "n_pieces": n_pieces,
            "torn": is_torn | is_scattered,
        }

        first, second = np.triu_indices(len(labels.categories), 1)
        in_data, on_map = pdist(grouped.means(survey.points)), pdist(grouped.means(embedding))
        scale, distortion = _distortion(in_data, on_map, survey.size, drawn.size)
        touches, gaps = _touches(survey, drawn, picture, is_stretched, labels, bridges)
        pairs = {
            "first": pd.Categorical.from_codes(first, labels.categories),
            "second": pd.Categorical.from_codes(second, labels.categories),
            "data_distance": in_data,
            "map_distance": on_map,
            "distortion": distortion,
            **touches,
        }
        return cls(
            labels=labels,
            local=local,
            global_=global_,
            among_strangers=among_strangers,
            island=island,
            islands=_island_table(islands, island.categories, labels, samples),
            bridges=_bridge_table(bridges, island, labels),
            bridge_cells={name: bridge.cells for name, bridge in bridges.items()},
            bridge_sides={name: np.isin(b.cells, b.sides[1]).astype(np.int8) for name, b in bridges.items()},
            groups=pd.DataFrame(groups, labels.categories),
            pairs=pd.DataFrame(pairs),
            scale=scale,
            centres=grouped.medians(embedding),
            tears=_tears(survey, embedding, islands),
            gaps=gaps,
        )


def _involved(labels: pd.Categorical, cells: np.ndarray) -> np.ndarray:
    """Return the codes of the groups that make up these cells, the commonest first."""
    counts = np.bincount(labels.codes[cells].astype(np.intp) + 1, minlength=len(labels.categories) + 1)[1:]
    order = np.argsort(-counts, kind="stable")
    return order[counts[order] >= np.minimum(_INVOLVED_SHARE * len(cells), counts.max()).clip(1)]


def _named(labels: pd.Categorical, cells: np.ndarray, most: int = _MOST_NAMED) -> str:
    return ", ".join(labels.categories[_involved(labels, cells)[:most]])


def _table(rows: Sequence[tuple[Any, ...]], names: Any, **kinds: type) -> pd.DataFrame:
    return pd.DataFrame(list(rows), pd.Index(list(names), dtype=object), list(kinds)).astype(kinds)


def _island_table(
    islands: Islands, names: pd.Index, labels: pd.Categorical, samples: pd.Categorical | None
) -> pd.DataFrame:
    cells, partners = list(members(islands.of_cell).values()), np.append(names, "")[islands.joined_to]
    rows = [
        (len(own), _named(labels, own), *rest)
        for own, *rest in zip(cells, islands.edges, partners, islands.verdicts, strict=True)
    ]
    table = _table(rows, names, n_cells=int, groups=object, edges=int, joined_to=object, verdict=object)
    if samples is None:
        return table
    seen = [(n_samples_seen(samples, own), sole_sample(samples, own)) for own in cells]
    return table.join(_table(seen, names, n_samples=int, one_sample=object))


def _bridge_table(bridges: dict[str, Bridge], island: pd.Categorical, labels: pd.Categorical) -> pd.DataFrame:
    rows = [
        (
            len(bridge.cells),
            _named(island, bridge.cells),
            *(_named(labels, side, 1) for side in bridge.sides),
            _named(labels, bridge.cells),
            bridge.edges,
            bridge.verdict,
        )
        for bridge in bridges.values()
    ]
    texts = dict.fromkeys(("island", "first", "second", "groups"), object)
    return _table(rows, bridges, n_cells=int, **texts, edges=int, verdict=object)


def _pieces(survey: Survey, islands: Islands, codes: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return on how many islands each group lies, and whether a false one parts cells of it that the data join."""
    is_cut = (codes[survey.nearest] == codes[:, None]) & (islands.of_cell[survey.nearest] != islands.of_cell[:, None])
    cells = pd.DataFrame({"group": codes, "island": islands.of_cell, "cut": is_cut.sum(axis=1)})
    pieces = cells.query("group >= 0 and island >= 0").groupby(["group", "island"])["cut"].agg(["size", "sum"])
    group, island, size, n_cut = pieces.reset_index().to_numpy().T
    is_false, island_sizes = islands.verdicts[island] == "false", np.bincount(islands.of_cell + 1)[island + 1]
    is_piece = (size >= _PIECE_SHARE * sizes[group]) | (
        is_false & (size >= np.maximum(_LEADING_SHARE * island_sizes, _LEAST_PIECE))
    )
    is_torn = is_piece & is_false & (n_cut >= TOUCHING_EDGES)
    return np.bincount(group[is_piece], minlength=len(sizes)).clip(1), np.isin(np.arange(len(sizes)), group[is_torn])


def _tears(survey: Survey, embedding: np.ndarray, islands: Islands) -> np.ndarray:
    lines = []
    for island, cells in members(islands.of_cell).items():
        if islands.verdicts[island] == "false":
            is_across = islands.of_cell[nearest := survey.nearest[cells]] == islands.joined_to[island]
            ends = nearest[is_across] if is_across.any() else islands.of_cell == islands.joined_to[island]
            lines.append([np.median(embedding[side], axis=0) for side in (cells, ends)])
    return np.reshape(lines, (-1, 2, embedding.shape[1]))


def _touches(
    survey: Survey,
    drawn: Survey,
    picture: Picture,
    is_stretched: np.ndarray,
    labels: pd.Categorical,
    bridges: dict[str, Bridge],
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the columns that say which pairs of groups touch, and a line across each false gap."""
    count, codes = len(labels.categories), labels.codes.astype(np.intp)
    pairs = np.triu_indices(count, 1)
    codes = np.where((codes[survey.nearest] == codes[:, None]).sum(axis=1) >= _LEAST_FELLOWS, codes, -1)
    contacts, stretched = (Contacts.count(survey.nearest, codes, count, only) for only in (True, is_stretched))
    links = tally(codes[picture.links[0]], codes[picture.links[1]], count)
    n_edges, n_stretched, n_links = (entries(m + m.T, *pairs) for m in (contacts.edges, stretched.edges, links))

    behind = np.full((count, count), "", object)
    for name, bridge in reversed(bridges.items()):  # the widest is named
        if bridge.verdict == "false":
            one, other = (_involved(labels, side) for side in bridge.sides)
            behind[np.ix_(one, other)] = behind[np.ix_(other, one)] = name
    in_data, is_bridged = entries(contacts.touching(), *pairs), behind[pairs] != ""
    on_map = is_bridged | (n_links >= TOUCHING_EDGES)

    false_gap = in_data & ~on_map & (n_stretched >= STRETCHED_SHARE * n_edges)
    gaps = shortest_lines(parted(drawn.points, 0), codes, np.column_stack(pairs)[false_gap])
    false_gap[false_gap] = is_wide = np.linalg.norm(gaps[:, 0] - gaps[:, 1], axis=1) > _WIDE_GAP * picture.gap
    columns = {
        "touch_in_data": in_data,
        "touch_on_map": on_map,
        "false_contact": is_bridged & ~in_data,
        "false_gap": false_gap,
        "bridge": pd.Categorical(np.where(in_data, "", behind[pairs]), ["", *bridges]),
    }
    return columns, gaps[is_wide]


def _distortion(in_data: np.ndarray, on_map: np.ndarray, data_size: float, map_size: float) -> tuple[float, np.ndarray]:
    """Return the median ratio of map to data distances, and the log₂ of each ratio over it."""
    differ = (in_data > ROUNDING * data_size) | (on_map > ROUNDING * map_size)
    both = differ & (in_data > 0) & (on_map > 0)
    scale = float(np.median(on_map[both] / in_data[both])) if both.any() else map_size / data_size
    with np.errstate(divide="ignore", invalid="ignore"):
        return scale, np.where(differ, np.log2(on_map / (scale * in_data)), 0)
