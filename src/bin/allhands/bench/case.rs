//! One collective's buffers: filling them, making the call, and checking the result.

use std::mem::take;

use allhands::{Communicator, bf16, blocking, op};
use anyhow::{Result, ensure};
use bytemuck::Pod;

use super::workload::{Interface, Op};

pub(super) trait Number: Pod + PartialEq + std::fmt::Debug + Send + Sync {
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

pub(super) struct Case<T, O> {
    pub(super) world: Communicator,
    blocking: blocking::Communicator,
    op: Op,
    interface: Interface,
    operator: O,
    count: usize,
    input: Vec<T>,
    output: Vec<T>,
}

impl<T: Number, O: Operator<T>> Case<T, O> {
    pub(super) fn new(
        world: &Communicator,
        op: Op,
        interface: Interface,
        bytes: usize,
        operator: O,
    ) -> Result<Self> {
        let count = bytes / size_of::<T>();
        let outputs = if op == Op::Allgather { count.saturating_mul(world.size()) } else { 0 };
        let zeroed = |count| {
            bytemuck::try_zeroed_vec(count)
                .map_err(|()| anyhow::anyhow!("no memory for blocks of {bytes} bytes"))
        };
        let (input, output) = (zeroed(count)?, zeroed(outputs)?);
        Ok(Self {
            world: world.clone(),
            blocking: world.blocking(),
            op,
            interface,
            operator,
            count,
            input,
            output,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.count * size_of::<T>()
    }

    fn value(rank: usize, call: usize) -> usize {
        rank + 1 + (call & T::VARIETY)
    }

    /// Untouched input would stay in the peer's cache, and flatter shared memory.
    #[inline]
    pub(super) fn refill(&mut self, call: usize, _root: usize) {
        self.input.fill(T::of(Self::value(self.world.rank(), call)));
    }

    #[inline]
    pub(super) async fn call(&mut self, root: usize) -> allhands::Result<()> {
        let Self { world, input, output, .. } = self;
        let operator = self.operator.clone();
        macro_rules! borrowing {
            ($world:expr $(, $wait:tt)?) => {
                match self.op {
                    Op::Barrier => $world.barrier()$(.$wait)?,
                    Op::Bcast => $world.bcast(input, root)$(.$wait)?,
                    Op::Allreduce => $world.allreduce(input, operator)$(.$wait)?,
                    Op::Allgather => $world.allgather(input, output)$(.$wait)?,
                }
            };
        }
        match (self.interface, self.op) {
            (Interface::Async, _) => borrowing!(world, await)?,
            (Interface::Blocking, _) => borrowing!(self.blocking)?,
            (_, Op::Barrier) => world.ibarrier().await?,
            (_, Op::Bcast) => *input = world.ibcast(take(input), root).await?,
            (_, Op::Allreduce) => *input = world.iallreduce(take(input), operator).await?,
            (_, Op::Allgather) => *output = world.iallgather(input.clone(), take(output)).await?,
        }
        Ok(())
    }

    pub(super) fn check(&self, call: usize, root: usize) -> Result<()> {
        let (size, value) = (self.world.size(), |rank| Self::value(rank, call));
        let expect = |block: &[T], value: usize| {
            let wrong = block.iter().position(|&element| element != T::of(value));
            ensure!(wrong.is_none(), "{:?}: element {wrong:?} is not {value}", self.op);
            Ok(())
        };
        match self.op {
            Op::Barrier => Ok(()),
            Op::Bcast => expect(&self.input, value(root)),
            Op::Allreduce => expect(&self.input, (0..size).map(value).sum()),
            Op::Allgather => (0..size).try_for_each(|rank| {
                expect(&self.output[rank * self.count..][..self.count], value(rank))
            }),
        }
    }
}
