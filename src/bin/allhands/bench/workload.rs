//! What there is to time.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(super) enum Op {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    ReduceScatterv,
    Scan,
    Exscan,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
}

impl Op {
    pub(super) fn is_uneven(self) -> bool {
        use Op::*;
        matches!(self, ReduceScatterv | Gatherv | Scatterv | Allgatherv | Alltoallv)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Numbers {
    F32,
    F64,
    I32,
    Bf16,
    /// `f32`, added by a closure.
    User,
}

/// How the calls are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Interface {
    /// Futures that borrow their buffers
    Async,
    /// The blocking facade
    Blocking,
    /// Requests, each awaited at once
    Request,
    /// Requests on buffers from `alloc`
    Buffer,
}

/// A collective on one kind of number, written as `allreduce`, `iallreduce` or `allreduce_f64`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Workload {
    pub(super) op: Op,
    /// `None` stands for `f32`.
    pub(super) numbers: Option<Numbers>,
    /// Its name asks for a request, whatever the interface.
    pub(super) is_request: bool,
}

impl Workload {
    pub(crate) fn moves_data(self) -> bool {
        self.op != Op::Barrier
    }
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn names<T: ValueEnum>() -> String {
    T::value_variants().iter().map(name).collect::<Vec<_>>().join(", ")
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let suffixed = text
            .rsplit_once('_')
            .and_then(|(op, end)| Some((op, Numbers::from_str(end, true).ok()?)));
        let (op, numbers) = suffixed.map_or((&*text, None), |(op, numbers)| (op, Some(numbers)));
        let (op, is_request) = op.strip_prefix('i').map_or((op, false), |op| (op, true));
        let op = Op::from_str(op, true).map_err(|_| {
            format!(
                "expected one of {}, perhaps with `i` before it, or `_` and one of {} after it",
                names::<Op>(),
                names::<Numbers>()
            )
        })?;
        Ok(Self { op, numbers, is_request })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_request { "i" } else { "" }, name(&self.op))?;
        self.numbers.iter().try_for_each(|numbers| write!(f, "_{}", name(numbers)))
    }
}
