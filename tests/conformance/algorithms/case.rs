//! One call of any collective, and the sequential reference that it must equal.

use std::sync::LazyLock;

use allhands::op::{self, Op, Sum};
use allhands::{CallKind, Communicator, Result, Signature};
use allhands_algorithms::{
    Algorithm, Allgather, Allreduce, Alltoall, Barrier, Bcast, Blocks, Call, Context, Gather,
    Reduce, ReduceScatter, Reducer, Scan, Scatter,
};

/// What an output holds before the call.
const UNSET: u8 = 0xee;

/// An element type with an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    /// Four bytes, commutative.
    Sum,
    /// Three bytes, commutative, which chunks cut in two.
    Odd,
    /// Two bytes, ordered.
    Ordered,
    /// 150 bytes, ordered, which is longer than the shortest segment.
    Wide,
}

impl Operator {
    pub(crate) const ALL: [Self; 4] = [Self::Sum, Self::Odd, Self::Ordered, Self::Wide];

    pub(crate) fn reducer(self) -> &'static dyn Reducer {
        /// Composes the maps x -> (a | 1) x + b.
        fn then([a, b]: [u8; 2], [c, d]: [u8; 2]) -> [u8; 2] {
            [(a | 1).wrapping_mul(c | 1), b.wrapping_mul(c | 1).wrapping_add(d)]
        }
        fn erase<T: allhands::Element>(op: impl Op<T> + 'static) -> &'static dyn Reducer {
            Box::leak(Box::new(op)).reducer()
        }
        static REDUCERS: LazyLock<[&dyn Reducer; 4]> = LazyLock::new(|| {
            let odd =
                |a: [u8; 3], b: [u8; 3]| [a[0] ^ b[0], a[1].wrapping_add(b[1]), a[2].max(b[2])];
            let wide =
                |a: [[u8; 2]; 75], b: [[u8; 2]; 75]| std::array::from_fn(|i| then(a[i], b[i]));
            [
                erase::<u32>(Sum),
                erase(op::commutative("odd", odd)),
                erase(op::ordered("then", then)),
                erase(op::ordered("wide", wide)),
            ]
        });
        REDUCERS[self as usize]
    }
}

/// The arguments of a call, of which each collective takes those that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) kind: CallKind,
    /// The elements in the buffer or, if that is divided, in the longest block.
    pub(crate) count: usize,
    pub(crate) operator: Operator,
    pub(crate) root: usize,
    /// Whether blocks are equally long, and whether a scan is inclusive.
    pub(crate) plain: bool,
}

impl Case {
    /// Makes the call by `algorithm`, or else by the communicator's own choice, and asserts that it
    /// gives this rank the reference's result. Returns `false` if the algorithm does not apply.
    pub(crate) async fn check(self, world: &Communicator, algorithm: Option<&Algorithm>) -> bool {
        let outcome = self.attempt(world, algorithm).await;
        outcome.unwrap_or_else(|error| panic!("{}: {error}", self.label(world, algorithm)))
    }

    fn label(self, world: &Communicator, algorithm: Option<&Algorithm>) -> String {
        format!("{world:?}, {algorithm:?}, {self:?}")
    }

    /// As [`check`](Self::check), for a call that may fail.
    pub(crate) async fn attempt(
        self,
        world: &Communicator,
        algorithm: Option<&Algorithm>,
    ) -> Result<bool> {
        let (rank, size, signature) = (world.rank(), world.size(), Signature::new(self.kind));
        let (input, mut output, expected) = self.buffers(rank, size);
        let offsets = self.offsets(rank, size);
        let call = world.collective(
            signature.count(self.count).root(self.root),
            async |ctx: Context<'_>| {
                let call = self.call(&input, &mut output, &offsets);
                match algorithm {
                    Some(algorithm) if !algorithm.applies(&call.shape(ctx)) => return Ok(false),
                    Some(algorithm) => algorithm.run(ctx, call).await?,
                    None => ctx.run(call).await?,
                }
                Ok(true)
            },
        );
        let applies = call.await?;
        assert!(!applies || output == expected, "{}: a wrong result", self.label(world, algorithm));
        Ok(applies)
    }

    /// Whether an allgather finds the rank's own block in its output.
    fn is_in_place(self) -> bool {
        self.root % 2 == 1
    }

    /// The bytes of a whole buffer.
    fn bytes(self) -> usize {
        self.count * self.operator.reducer().width()
    }

    /// The bytes of the block that goes from one rank to another. Uneven ones are often empty.
    fn length(self, from: usize, to: usize) -> usize {
        let owners = match self.kind {
            CallKind::Gather | CallKind::Allgather => from,
            CallKind::Alltoall => from + 2 * to,
            _ => to,
        };
        let count =
            if self.plain { self.count } else { self.count * ((owners + self.root) % 3) / 2 };
        count * self.operator.reducer().width()
    }

    /// Where the blocks that `rank` sends start, and where those that it receives do.
    fn offsets(self, rank: usize, size: usize) -> [Vec<usize>; 2] {
        let starts = |length: &dyn Fn(usize) -> usize| {
            (0..=size).map(|peer| (0..peer).map(length).sum()).collect()
        };
        match self.kind {
            CallKind::Gather | CallKind::Scatter if rank != self.root => Default::default(),
            _ if self.plain => Default::default(),
            _ => [starts(&|to| self.length(rank, to)), starts(&|from| self.length(from, rank))],
        }
    }

    /// The input that is only read, the output as the call gets it, and the output as it must be left.
    fn buffers(self, rank: usize, size: usize) -> (Vec<u8>, Vec<u8>, Vec<u8>) {
        let Self { root, operator, .. } = self;
        let whole = |from| noise(from, 0, self.bytes());
        let block = |from, to| noise(from, to, self.length(from, to));
        let outgoing = || (0..size).map(|to| block(rank, to)).collect::<Vec<_>>().concat();
        let incoming = |to| (0..size).map(|from| block(from, to)).collect::<Vec<_>>().concat();
        let reduced = |ranks: usize, data: &dyn Fn(usize) -> Vec<u8>| {
            let mut total = data(0);
            (1..ranks).for_each(|from| operator.reducer().append(&mut total, &data(from)));
            total
        };
        let apart = |input, expected: Vec<u8>| (input, vec![UNSET; expected.len()], expected);
        let in_place = |expected| (Vec::new(), whole(rank), expected);
        match self.kind {
            CallKind::Barrier => Default::default(),
            CallKind::Bcast => in_place(whole(root)),
            CallKind::Reduce if rank != root => in_place(whole(rank)),
            CallKind::Reduce | CallKind::Allreduce => in_place(reduced(size, &whole)),
            CallKind::Scan => in_place(reduced(rank + usize::from(self.plain), &whole)),
            CallKind::ReduceScatter => apart(outgoing(), reduced(size, &|from| block(from, rank))),
            CallKind::Gather if rank == root => apart(block(rank, root), incoming(root)),
            CallKind::Gather => apart(block(rank, root), Vec::new()),
            CallKind::Scatter if rank == root => apart(outgoing(), block(root, rank)),
            CallKind::Scatter => apart(Vec::new(), block(root, rank)),
            CallKind::Alltoall => apart(outgoing(), incoming(rank)),
            CallKind::Allgather if !self.is_in_place() => apart(block(rank, 0), incoming(0)),
            CallKind::Allgather => {
                let (input, mut output, expected) = apart(block(rank, 0), incoming(0));
                let start: usize = (0..rank).map(|from| self.length(from, 0)).sum();
                output[start..][..input.len()].copy_from_slice(&input);
                (input, output, expected)
            }
            kind => panic!("{kind} has no reference"),
        }
    }

    fn call<'a>(
        self,
        input: &'a [u8],
        output: &'a mut [u8],
        offsets: &'a [Vec<usize>; 2],
    ) -> Call<'a> {
        let (root, reducer) = (self.root, self.operator.reducer());
        let divide = |offsets: &'a Vec<usize>| match self.plain {
            true => Blocks::Even(self.bytes()),
            false => Blocks::Offsets(offsets),
        };
        let [sent, received] = offsets.each_ref().map(divide);
        match self.kind {
            CallKind::Bcast => Call::Bcast(Bcast { data: output, root }),
            CallKind::Reduce => Call::Reduce(Reduce { data: output, reducer, root }),
            CallKind::Allreduce => Call::Allreduce(Allreduce { data: output, reducer }),
            CallKind::Scan => Call::Scan(Scan { data: output, reducer, inclusive: self.plain }),
            CallKind::ReduceScatter => Call::ReduceScatter(ReduceScatter {
                all: input,
                mine: output,
                blocks: sent,
                reducer,
            }),
            CallKind::Gather => {
                Call::Gather(Gather { mine: input, all: output, blocks: received, root })
            }
            CallKind::Scatter => {
                Call::Scatter(Scatter { all: input, mine: output, blocks: sent, root })
            }
            CallKind::Allgather => Call::Allgather(Allgather {
                mine: (!self.is_in_place()).then_some(input),
                all: output,
                blocks: received,
            }),
            CallKind::Alltoall => Call::Alltoall(Alltoall {
                outgoing: input,
                outgoing_blocks: sent,
                incoming: output,
                incoming_blocks: received,
            }),
            _ => Call::Barrier(Barrier),
        }
    }
}

/// Bytes that differ by sender, receiver and offset. They are cut from one pool, to be quick.
pub(crate) fn noise(from: usize, to: usize, length: usize) -> Vec<u8> {
    const POOL: usize = 65_521;
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let states =
            std::iter::successors(Some(1_u32), |x| Some(x.wrapping_mul(1_664_525) ^ 0x9e37));
        states.take(POOL).map(|state| (state >> 24) as u8).collect()
    });
    let mut bytes = &BYTES[(from * 7919 + to * 613) % POOL..];
    let mut noise = Vec::with_capacity(length);
    while noise.len() < length {
        noise.extend_from_slice(&bytes[..bytes.len().min(length - noise.len())]);
        bytes = &BYTES;
    }
    noise
}
