//! Pipelines, held against every possible division of small chains.

use std::num::NonZeroUsize;

use fastrand::Rng;
use subgraft::graph::{ElemType, Graph, GraphBuilder, Opsets, Tensor, Type};
use subgraft::infer::Sizes;
use subgraft::{Pipeline, PipelineError};

/// A chain of nodes, each with the bytes of its weight and of its result. A result of 0 has no type.
fn chain(links: &[(u64, u64)]) -> Graph {
    let mut builder = GraphBuilder::new("chain", Opsets::standard(20));
    let mut value = builder.input("x", Type::tensor(ElemType::U8, [1]));
    for (index, &(weight, result)) in links.iter().enumerate() {
        let tensor = Tensor::new(&[weight as i64], &vec![0u8; weight as usize]);
        let weight = builder.initializer(&format!("w{index}"), tensor);
        value = builder.apply("A", &[value, weight], &format!("v{index}"));
        if result > 0 {
            builder.declare(value, Type::tensor(ElemType::U8, [result as i64]));
        }
    }
    builder.output(value);
    builder.finish().unwrap()
}

fn lengths(links: &[(u64, u64)], stages: usize, max_bytes: Option<u64>) -> Result<Vec<usize>, PipelineError> {
    let pipeline = Pipeline { stages: NonZeroUsize::new(stages), max_bytes, ..Pipeline::default() };
    Ok(pipeline.cut(&chain(links).into(), &Sizes::default())?.iter().map(|stage| stage.nodes.len()).collect())
}

/// The heaviest stage, the lightest, and the bytes that cross. A node counts as one byte more.
fn measure(mut links: &[(u64, u64)], lengths: &[usize]) -> (u64, u64, u64) {
    let (mut heaviest, mut lightest, mut crossing) = (0, u64::MAX, 0);
    for &length in lengths {
        let stage = links.split_off(..length).unwrap();
        let load = stage.iter().map(|link| link.0 + 1).sum();
        (heaviest, lightest) = (heaviest.max(load), lightest.min(load));
        crossing += if links.is_empty() { 0 } else { stage[length - 1].1 };
    }
    assert!(links.is_empty());
    (heaviest, lightest, crossing)
}

fn divisions(links: usize, stages: usize) -> Vec<Vec<usize>> {
    if stages == 1 {
        return vec![vec![links]];
    }
    let with_last =
        |last| divisions(links - last, stages - 1).into_iter().map(move |rest| [rest, vec![last]].concat());
    (1..=links + 1 - stages).flat_map(with_last).collect()
}

#[test]
fn no_balanced_division_is_cheaper() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let links: Vec<_> = (0..rng.usize(12..18)).map(|_| (rng.u64(50..100), rng.u64(1..1000))).collect();
        let stages = rng.usize(1..=4);
        let all: Vec<_> = divisions(links.len(), stages).iter().map(|it| measure(&links, it)).collect();
        let even = all.iter().map(|it| it.0).min().unwrap();
        let is_balanced = |it: &(u64, u64, u64)| it.0 <= even + even / 10 && it.1 > even / 2;

        let chosen = lengths(&links, stages, None).unwrap();
        let measured = measure(&links, &chosen);
        assert!(chosen.len() == stages && is_balanced(&measured), "seed {seed}");
        assert_eq!(Some(measured.2), all.into_iter().filter(is_balanced).map(|it| it.2).min(), "seed {seed}");
    }
}

#[test]
fn any_number_of_stages_is_met_exactly() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let links: Vec<_> = (0..30).map(|_| (rng.u64(..10).pow(4), rng.u64(..9))).collect();
        for stages in 1..=links.len() {
            let chosen = lengths(&links, stages, None).unwrap();
            assert!(chosen.len() == stages && !chosen.contains(&0), "seed {seed}");
            assert_eq!(chosen.iter().sum::<usize>(), links.len());
        }
    }
}

#[test]
fn one_huge_weight_leaves_the_other_stages_even() {
    let links = [&[(100_000, 1)][..], &[(100, 1); 9]].concat();
    assert_eq!(lengths(&links, 4, None).unwrap(), [1, 3, 3, 3]);
}

#[test]
fn balance_gives_way_to_a_value_with_no_type() {
    assert_eq!(lengths(&[(9, 1), (9, 0), (9, 0), (9, 0), (9, 0), (9, 1)], 2, None).unwrap(), [1, 5]);
}

#[test]
fn a_limit_gives_the_fewest_stages_or_an_error() {
    let links = [(100, 1); 6];
    assert_eq!(lengths(&links, 0, Some(300)).unwrap(), [3, 3]);
    assert_eq!(lengths(&links, 0, Some(299)).unwrap(), [2, 2, 2]);
    assert_eq!(lengths(&links, 2, Some(299)), Err(PipelineError::TooFewStages { stages: 2, needed: 3 }));
    assert_eq!(lengths(&links, 7, None), Err(PipelineError::TooFewNodes { stages: 7, nodes: 6 }));
    assert!(matches!(lengths(&links, 0, Some(99)), Err(PipelineError::TooHeavy { bytes: 100, .. })));
}
