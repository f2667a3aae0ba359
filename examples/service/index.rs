//! The documents, and the answer to a query over some of them.

use serde::{Deserialize, Serialize};

const DOCUMENTS_PER_SHARD: usize = 64;
/// How many of the best documents an answer lists.
const TOP: usize = 5;
const BUCKETS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Hit {
    score: u8,
    document: usize,
}

/// What some shards know about a query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Answer {
    /// The shards that it covers.
    pub(crate) shards: Vec<usize>,
    top: Vec<Hit>,
    /// How many documents have a score in each eighth of the range.
    histogram: [u32; BUCKETS],
}

impl Answer {
    /// Searches one shard. A hash stands in for the documents and for their relevance.
    pub(crate) fn of(shard: usize, query: u64) -> Self {
        let hit = |document: usize| {
            let hash = (query ^ (document as u64) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            Hit { score: (hash >> 56) as u8, document }
        };
        let first = shard * DOCUMENTS_PER_SHARD;
        let hits: Vec<_> = (first..first + DOCUMENTS_PER_SHARD).map(hit).collect();
        let mut histogram = [0; BUCKETS];
        hits.iter().for_each(|hit| histogram[usize::from(hit.score) * BUCKETS / 256] += 1);
        Self { shards: vec![shard], top: best(hits), histogram }
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            shards: [self.shards, other.shards].concat(),
            top: best([self.top, other.top].concat()),
            histogram: std::array::from_fn(|at| self.histogram[at] + other.histogram[at]),
        }
    }
}

fn best(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_unstable_by(|a, b| b.cmp(a));
    hits.truncate(TOP);
    hits
}
