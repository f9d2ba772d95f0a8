"""What changes with the number of cells, from few to many."""

# Below this, a cell's neighbours are much of the data. It is moved only partly to their mean.
FEW_CELLS = 300
# Up to here forces are summed over all pairs, by the map's axes. A mesh is quicker from 1,000, but by under 0.2 s.
ALL_PAIRS_CELLS = {2: 1_500, 3: 2_000}
# Below this, cells get fewer neighbours, and tension and the default exaggeration fade. All edges are long, and
# they would only shrink the clusters.
TAUT_CELLS = 2_000
# Up to here neighbours are found exactly, by one matrix product.
EXACT_SEARCH_CELLS = 4_096
# Up to here a 2-D map on a mesh iterates on one thread, which is quicker than waking a second.
ONE_THREAD_CELLS = 4_096
# Up to here method="exact" is allowed: a matrix of all pairs takes 400 MB.
MAX_EXACT_CELLS = 10_000
# Below this, pressure fades with the root of the cells, for it would only shed the stray cells of a small map as dust.
PRESSED_CELLS = 10_000
# Past this, cells get fewer neighbours, and 14 from about 160,000. A rising exaggeration takes over their job.
WIDE_CELLS = 12_000
# From here the stages that spread the map walk only a sample of the edges. With fewer cells it would save little.
THINNED_CELLS = 12_000
# Past this, the median and the principal axes of the long distances come from a sample of so many cells. That median
# is within about 1% of a standard deviation of that of all.
SUMMARISED_CELLS = 20_000
# From here cells are stored beside their neighbours in the graph. Fewer fit the cache in any order.
REORDERED_CELLS = 30_000
# From here a map begins on a sketch. All cells run 45% of the iterations at first, 30% at 60,000 and 15% at a million.
# From 12,000 it would save a seventh of the time, but the maps of two seeds would differ up to four times as much.
SKETCHED_CELLS = 30_000
# Past about this, the default exaggeration grows.
EXAGGERATED_CELLS = 33_000
# Past this, prepared cells are kept in half precision. They serve only sampled pairs, whose error is far greater.
FULL_PRECISION_CELLS = 100_000
# Past this a map no longer fits in L2, and the loop over edges fetches ahead. On a smaller one that costs a fifth more.
CACHED_CELLS = 130_000
