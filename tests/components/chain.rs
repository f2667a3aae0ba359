//! How a call goes down the chain.

use allhands::component::{ALGORITHMS, Next, Shape};
use allhands::op::Sum;
use allhands::{Config, LinkKind};

use crate::probe::Log;
use crate::run;

#[tokio::test]
async fn a_module_takes_some_calls_and_hands_them_to_the_next() {
    let log = Log::default();
    let config = Config::new().component(log.probe("inner", 40)).component(log.probe("outer", 60));
    run(1, config, |world| async move {
        world.barrier().await.unwrap();
        world.allreduce(&mut [1_u64; 2], Sum).await.unwrap();
        assert_eq!(world.allreduce_one(7_u64, Sum).await.unwrap(), 7);
    })
    .await;
    assert_eq!(log.all("run"), ["outer run", "inner run"]);
}

#[tokio::test]
async fn a_module_that_takes_uneven_blocks_serves_the_v_forms() {
    let log = Log::default();
    run(3, Config::new().component(log.probe("mine", 50)), |world| async move {
        let mine = vec![world.rank(); 100 * world.rank()];
        let parts = world.gatherv(&mine, 1).await.unwrap();
        let counts: Vec<_> = parts.counts().collect();
        assert_eq!(world.scatterv(parts.as_slice(), &counts, 1).await.unwrap(), mine);
    })
    .await;
    assert_eq!(log.count("mine run"), 2 * 3);
}

#[tokio::test]
async fn basic_fills_every_gap() {
    let config = Config::new().component(Log::default().probe("mine", 50)).components("mine");
    run(3, config, |world| async move {
        for algorithm in ALGORITHMS {
            let mut shape = Shape::new(algorithm.kind, 64, 3, LinkKind::Local);
            (shape.commutative, shape.even) = (false, false);
            let (stage, plan, _) = Next(world.chain()).plan(&shape).unwrap();
            let allhands::component::Plan::Algorithm(plainest) = plan else { panic!("{plan:?}") };
            assert_eq!((stage.name, plainest.applies(&shape)), ("basic", true));
        }
        let mut all = [0; 3];
        world.allgather(&[world.rank()], &mut all).await.unwrap();
        assert_eq!(all, [0, 1, 2]);
    })
    .await;
}
