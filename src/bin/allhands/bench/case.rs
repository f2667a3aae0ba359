//! One collective's buffers: filling them, making the call, and checking the result.

use std::mem::take;
use std::sync::Arc;

use allhands::{Buffer, Collective, Communicator, Parts, bf16, blocking, op};
use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;

use super::workload::{Interface, Op};

pub(super) trait Number: Pod + PartialEq + Default + Send + Sync {
    /// Inputs vary with the call's number under this mask, and their sums stay exact.
    const VARIETY: usize = 63;

    fn of(value: usize) -> Self;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            fn of(value: usize) -> Self {
                value as i32 as Self
            }
        }
    )*};
}
numbers!(f32, f64, i32);

impl Number for bf16 {
    const VARIETY: usize = 7;

    fn of(value: usize) -> Self {
        Self::from_f32(value as f32)
    }
}

pub(super) trait Operator<T: Number>: op::Op<T> + Clone + 'static {}
impl<T: Number, O: op::Op<T> + Clone + 'static> Operator<T> for O {}

#[derive(Default)]
struct Data<T> {
    input: Vec<T>,
    output: Vec<T>,
    /// The output of the v-forms that receive from many.
    parts: Parts<T>,
    /// The length of each rank's block. In the v-forms rank r's has r elements more.
    counts: Vec<usize>,
}

/// Makes the call on either kind of communicator.
macro_rules! call {
    ($world:expr, $op:expr, $operator:expr, $data:expr, $root:expr) => {{
        let Data { input, output, parts, counts } = $data;
        match $op {
            Op::Barrier => $world.barrier(),
            Op::Bcast => $world.bcast(input, $root),
            Op::Reduce => $world.reduce(input, $operator, $root),
            Op::Allreduce => $world.allreduce(input, $operator),
            Op::ReduceScatter => $world.reduce_scatter(input, output, $operator),
            Op::ReduceScatterv => $world.reduce_scatterv(input, output, counts, $operator),
            Op::Scan => $world.scan(input, $operator),
            Op::Exscan => $world.exscan(input, $operator),
            Op::Gather => $world.gather(input, output, $root),
            Op::Scatter => $world.scatter(input, output, $root),
            Op::Allgather => $world.allgather(input, output),
            Op::Alltoall => $world.alltoall(input, output),
            Op::Gatherv => $world.gatherv_into(input, parts, $root),
            Op::Scatterv => $world.scatterv_into(input, counts, output, $root),
            Op::Allgatherv => $world.allgatherv_into(input, parts),
            Op::Alltoallv => $world.alltoallv_into(input, counts, parts),
        }
    }};
}

pub(super) struct Case<T, O> {
    pub(super) world: Communicator,
    blocking: blocking::Communicator,
    op: Op,
    pub(super) interface: Interface,
    operator: O,
    data: Data<T>,
    /// The input of an `iallgather`, which does not give it back.
    lent: Option<Arc<[T]>>,
    /// What a request on a buffer works on, in place of a vector.
    buffer: Option<Buffer<T>>,
}

impl<T: Number, O: Operator<T>> Case<T, O> {
    pub(super) fn new(
        world: &Communicator,
        op: Op,
        interface: Interface,
        bytes: usize,
        operator: O,
    ) -> Result<Self> {
        let growth = usize::from(op.is_uneven());
        let counts: Vec<_> =
            (0..world.size()).map(|rank| bytes / size_of::<T>() + growth * rank).collect();
        let (own, total) = (
            counts[world.rank()],
            counts.iter().fold(0, |total, &count| count.saturating_add(total)),
        );
        let (inputs, outputs) = match op {
            Op::ReduceScatter | Op::ReduceScatterv | Op::Scatter => (total, own),
            Op::Scatterv | Op::Alltoallv => (total, 0),
            Op::Gather | Op::Allgather => (own, total),
            Op::Alltoall => (total, total),
            _ => (own, 0),
        };
        let zeroed = |count| {
            bytemuck::try_zeroed_vec(count)
                .ok()
                .with_context(|| format!("no memory for blocks of {bytes} bytes"))
        };
        let data = Data {
            input: zeroed(inputs)?,
            output: zeroed(outputs)?,
            parts: Parts::default(),
            counts,
        };
        let is_owned = matches!(interface, Interface::Request | Interface::Buffer);
        let lent = (is_owned && op == Op::Allgather).then(|| data.input[..].into());
        let buffer = match (interface, op) {
            (Interface::Buffer, Op::Bcast | Op::Allreduce | Op::Allgather) => {
                Some(world.alloc(inputs.max(outputs))?)
            }
            (Interface::Buffer, _) => bail!("only bcast, allreduce and allgather take buffers"),
            _ => None,
        };
        Ok(Self {
            world: world.clone(),
            blocking: world.blocking(),
            op,
            interface,
            operator,
            data,
            lent,
            buffer,
        })
    }

    /// The size of rank 0's block.
    pub(super) fn bytes(&self) -> usize {
        self.data.counts[0] * size_of::<T>()
    }

    fn value(rank: usize, call: usize) -> usize {
        rank + 1 + (call & T::VARIETY)
    }

    /// Untouched input would stay in the peer's cache, and flatter shared memory.
    #[inline]
    pub(super) fn refill(&mut self, call: usize, root: usize) {
        let rank = self.world.rank();
        let input = match (&mut self.lent, &mut self.buffer) {
            _ if matches!(self.op, Op::Scatter | Op::Scatterv) && rank != root => &mut [],
            (Some(lent), _) => Arc::make_mut(lent),
            (None, Some(buffer)) => &mut buffer[..],
            (None, None) => &mut self.data.input[..],
        };
        input.fill(T::of(Self::value(rank, call)));
    }

    #[inline(always)]
    pub(super) fn call(&mut self, root: usize) -> Collective<'_> {
        call!(self.world, self.op, self.operator.clone(), &mut self.data, root)
    }

    #[inline(always)]
    pub(super) fn call_blocking(&mut self, root: usize) -> allhands::Result<()> {
        call!(self.blocking, self.op, self.operator.clone(), &mut self.data, root)
    }

    #[inline]
    pub(super) async fn request(&mut self, root: usize) -> allhands::Result<()> {
        let (op, operator) = (self.op, self.operator.clone());
        let Self { world, data, buffer, lent, .. } = self;
        match (op, buffer.take(), lent.clone()) {
            (Op::Barrier, ..) => world.ibarrier().await?,
            (Op::Bcast, Some(own), _) => *buffer = Some(world.ibcast(own, root).await?),
            (Op::Allreduce, Some(own), _) => *buffer = Some(world.iallreduce(own, operator).await?),
            (_, Some(own), Some(mine)) => *buffer = Some(world.iallgather(mine, own).await?),
            (Op::Bcast, ..) => data.input = world.ibcast(take(&mut data.input), root).await?,
            (Op::Allreduce, ..) => {
                data.input = world.iallreduce(take(&mut data.input), operator).await?
            }
            (.., Some(mine)) => {
                data.output = world.iallgather(mine, take(&mut data.output)).await?
            }
            _ => {
                let mut own = take(data);
                let request = world.spawn(|comm| async move {
                    call!(comm, op, operator, &mut own, root).await?;
                    Ok(own)
                });
                *data = request.await?;
            }
        }
        Ok(())
    }

    pub(super) fn check(&self, call: usize, root: usize) -> Result<()> {
        let (rank, size, Data { input, output, parts, counts }) =
            (self.world.rank(), self.world.size(), &self.data);
        let (input, output) =
            (&input[..], if parts.is_empty() { output } else { parts.as_slice() });
        let value = |rank| Self::value(rank, call);
        let own = |value| vec![(counts[rank], value)];
        let sum_below = |end| own((0..end).map(value).sum());
        let (result, runs) = match self.op {
            Op::Barrier => return Ok(()),
            Op::Reduce | Op::Gather | Op::Gatherv if rank != root => return Ok(()),
            Op::Bcast => (input, own(value(root))),
            Op::Reduce | Op::Allreduce => (input, sum_below(size)),
            Op::ReduceScatter | Op::ReduceScatterv => (output, sum_below(size)),
            Op::Scan => (input, sum_below(rank + 1)),
            Op::Exscan if rank == 0 => return Ok(()),
            Op::Exscan => (input, sum_below(rank)),
            Op::Scatter | Op::Scatterv => (output, own(value(root))),
            Op::Alltoall | Op::Alltoallv => {
                (output, (0..size).map(|from| (counts[rank], value(from))).collect())
            }
            Op::Gather | Op::Gatherv | Op::Allgather | Op::Allgatherv => {
                (output, (0..size).map(|from| (counts[from], value(from))).collect())
            }
        };
        let mut rest = self.buffer.as_deref().unwrap_or(result);
        for (count, value) in runs {
            let (run, expected) = (rest.split_off(..count), T::of(value));
            let is_right = run.is_some_and(|run| run.iter().all(|&element| element == expected));
            ensure!(
                is_right,
                "{:?} gave rank {rank} a wrong result: expected a run of {value}",
                self.op
            );
        }
        Ok(())
    }
}
